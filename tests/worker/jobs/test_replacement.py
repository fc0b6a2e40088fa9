"""When a result is replaced, and what then becomes of the old one."""

import numpy as np
import pytest
from pydicom import dcmread, uid

from tests.support.films import LEG, again, beside, chest, corrupt, film, recoded, saved
from tests.support.reports import assert_valid, named_by, predecessors, text_of

BLANK = np.zeros((400, 400), np.uint16)


def uids(documents):
    return {document.SOPInstanceUID for document in documents}


def recalled_by(note):
    return {instance for _, instance in named_by(note)}


def routes_to(model, **terms):
    return [{"name": "chest", "model": model, **terms}, {"name": "draft", "model": "chest-report"}]


@pytest.mark.parametrize(
    "make",
    [
        lambda first: beside(first, BLANK, ViewPosition="PA"),
        lambda first: beside(first, dcmread(LEG).pixel_array, bits=10, photometric="MONOCHROME1"),
        lambda first: beside(first, chest(1.1), PatientAge="007Y"),
    ],
)
def test_a_second_frontal_that_is_declined_is_named_in_a_new_result(make_site, make):
    site = make_site()
    site.process(first := film())
    site.process(second := make(first))
    site.process(recoded(second))
    assert site.statuses() == ["done", "done", "unchanged"]
    said = text_of(site.delivered()[2])
    assert f"Image {second.SOPInstanceUID} (series 1, instance 1) was not read" in said
    assert "Mass: FLAGGED" in said


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda first: beside(first, ViewPosition="LL"), "unchanged"),
        (lambda first: beside(first, BLANK), "unchanged"),
        (lambda first: corrupt(StudyInstanceUID=first.StudyInstanceUID), "failed"),
    ],
)
def test_after_pruning_an_image_that_is_not_read_leaves_the_result_alone(make_site, make, status):
    site = make_site(worker={}, routes=routes_to("chest"))
    site.process(first := film())
    sent = site.events("delivered")
    site.prune()
    site.process(make(first))
    assert (site.statuses()[2:], site.events("delivered")) == ([status] * 2, sent)
    assert site.jobs()[2]["reason"].endswith("the result of job 1, now pruned, stands")


def test_after_pruning_one_of_two_films_again_changes_nothing(make_site):
    site, first = make_site(), film()
    site.process(first, beside(first, chest(1.1)))
    site.prune()
    site.process(first)
    assert site.statuses() == ["done", "unchanged"]


def test_after_pruning_a_new_result_keeps_the_flags_and_pictures_of_the_old(make_site, altered):
    site = make_site(worker={})
    site.process(first := film())
    site.prune()
    site.restart(routes=[{"name": "blind", "model": altered(mass=1.0)}])
    for gamma in (1.1, 0.9):
        site.process(beside(first, chest(gamma)))
        text = site.delivered()[-2]
        assert "none flagged" not in text.SeriesDescription
        assert "mass" in next(line for line in text_of(text).splitlines() if line.startswith("STILL FLAGGED"))
    assert site.delivered("KO") == []


def test_the_flags_of_a_pruned_image_leave_with_it_for_the_right_patient(make_site):
    site = make_site()
    site.process(first := film())
    site.prune()
    site.process(beside(first, chest(1.1)))
    repeating = site.delivered()[2]
    site.process(again(first, PatientID="RIGHT"))
    newest = [one for one in site.delivered() if (one.PatientID, one.SeriesNumber) == (first.PatientID, 9001)][-1]
    assert ["STILL FLAGGED" in text_of(document) for document in (repeating, newest)] == [True, False]
    assert repeating.SOPInstanceUID in recalled_by(site.delivered("KO")[-1])


def test_a_note_names_the_pictures_of_a_replaced_result(make_site, database_url, tmp_path):
    site = make_site(database_url=database_url, worker={})
    site.process(first := film())
    pictures, reports = site.delivered("OT"), site.delivered()
    site.process(beside(first, chest(1.1)))
    (note,) = site.delivered("KO")
    assert recalled_by(note) == uids(pictures) != set()
    assert note.ConceptNameCodeSequence[0].CodeValue == "113001"
    assert_valid(saved(note, tmp_path))
    assert [(job["withdrawn"], job["recalled"]) for job in site.jobs()] == [(False, False)] * 2
    site.process(again(first, PatientID="RIGHT"))
    assert recalled_by(site.delivered("KO")[1]) == uids([*pictures, *reports])
    named = [one.SeriesDescription for one in site.delivered("KO")[:2]]
    assert named == ["AI: older results REPLACED", "AI results WITHDRAWN"]
    assert site.problems() == []
    site.command("erase", "--patient-id", first.PatientID, "--yes")
    left = [*site.folder.root.rglob("*.dcm"), *site.folder.root.glob("documents/*/*")]
    assert not [path for path in left if first.PatientID.encode() in path.read_bytes()]


def test_a_note_names_the_scores_that_a_result_with_none_replaces(make_site):
    site = make_site()
    site.process(first := film())
    site.process(again(first, BLANK))
    (note,) = site.delivered("KO")
    assert named_by(note) == {(uid.ComprehensiveSRStorage, site.delivered()[1].SOPInstanceUID)}


def test_a_result_names_the_one_that_the_pacs_has_if_another_between_them_never_went(make_site):
    site = make_site()
    site.process(first := film())
    site.receive(beside(first, chest(1.1)))
    site.work()
    site.process(beside(first, chest(0.9)))
    old_text, old_coded, text, coded = site.delivered()
    assert old_text.SOPInstanceUID in predecessors(text)
    assert old_coded.SOPInstanceUID in predecessors(coded)


def test_a_new_result_goes_wherever_the_old_one_went(make_site, tmp_path):
    destinations = [{"name": name, "folder": tmp_path / name} for name in ("ward", "urgent")]
    routes = [
        {"name": "urgent", "model": "chest", "called_ae": "URGENT", "priority": 0, "destinations": ["urgent"]},
        {"name": "ward", "model": "chest", "destinations": ["ward"]},
    ]
    site = make_site(destinations=destinations, routes=routes)
    site.process(first := film())
    site.process(beside(first, chest(1.1)), called_ae="URGENT")
    assert [len(list((tmp_path / name).iterdir())) for name in ("ward", "urgent")] == [4, 2]


def test_after_an_upgrade_the_same_file_makes_no_result_and_another_gets_the_new_bundle(make_site, altered, readers):
    site, newer = make_site(routes=routes_to("chest")), altered(mass=0.0)
    site.process(first := film())
    site.restart(routes=routes_to(newer))
    site.process(first)
    site.prune()
    site.process(first)
    assert site.statuses() == ["done"] * 2 + ["unchanged"] * 4
    site.process(recoded(first))
    classified, drafted = site.events("result")[2:]
    digests = [classified["bundle"]["sha256"], drafted["classifier"]["bundle"]["sha256"]]
    assert digests == [readers(newer).bundle.digest] * 2


def test_a_new_destination_never_gets_the_result_of_a_bundle_that_its_route_does_not_name(make_site, altered, readers):
    site, newer = make_site(routes=routes_to("chest", destinations=[])), altered(mass=0.0)
    site.process(first := film())
    site.restart(routes=routes_to(newer))
    site.process(first)
    assert [readers(newer).bundle.digest in document.to_json() for document in site.delivered()] == [False, *[True] * 3]


def test_a_first_draft_is_held_to_the_result_that_stands(make_site, altered, reader):
    site = make_site()
    site.process(first := film())
    site.restart(routes=routes_to(altered(mass=1.0)))
    site.process(first)
    assert site.statuses() == ["done", "unchanged", "done"]
    assert site.events("result")[-1]["classifier"]["bundle"]["sha256"] == reader.bundle.digest
