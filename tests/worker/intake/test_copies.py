"""Objects that share a UID: corrections, repeats, pulled copies, and two films with one UID."""

import json

import numpy as np
import pytest
from sqlalchemy import select

from tests.support.films import NAME, PATIENT_ID, again, beside, chest, corrupt, film, recoded, rejection_note, saved
from tests.support.reports import assert_valid, groups_of, predecessors, text_of
from tests.support.slides import item
from worker.db.tables import Base

UNIVERSAL = {"IssuerOfPatientIDQualifiersSequence": [item(UniversalEntityID="1.2.3", UniversalEntityIDType="ISO")]}


def statuses_of_images(site):
    return [image["status"] for image in site.events("result")[-1]["images"]]


@pytest.mark.parametrize("between", ["nothing", "a result", "pruning", "an upgrade"])
def test_two_films_with_one_uid_are_both_accounted_for_and_the_clash_is_stated(site, between, tmp_path):
    site.receive(first := film())
    if between != "nothing":
        site.process()
    if between == "pruning":
        site.prune()
    if between == "an upgrade":
        site.tamper("UPDATE instances SET series_uid = NULL")
    site.process(beside(first, chest(1.1), SOPInstanceUID=first.SOPInstanceUID, SeriesNumber=2))
    assert (site.events("conflict"), len(site.events("clash"))) == ([], 1)
    if between == "pruning":
        assert "STILL FLAGGED" in text_of(site.delivered()[-2])
        return
    assert statuses_of_images(site) == ["done", "done"]
    for document in site.delivered()[-2:]:
        assert f"UID CLASH: 2 images have the same SOP Instance UID {first.SOPInstanceUID}" in text_of(document)
        assert_valid(saved(document, tmp_path))


def test_read_takes_both_films_of_one_uid(make_site, tmp_path):
    first = film()
    files = [saved(one, tmp_path) for one in (first, beside(first, chest(1.1), SOPInstanceUID=first.SOPInstanceUID))]
    (outcome,) = make_site().command("read", *files, "--model", "chest", "--json")[1].splitlines()
    assert len(json.loads(outcome)["images"]) == 2


def test_a_correction_of_one_of_two_films_with_one_uid_leaves_the_other(make_site):
    site, first = make_site(), film()
    site.process(first, beside(first, chest(1.1), SOPInstanceUID=first.SOPInstanceUID))
    site.process(again(first, chest(0.9)))
    assert statuses_of_images(site) == ["done", "done"]


@pytest.mark.parametrize(("gamma", "withdrawn"), [(1.1, False), (1, True)])
def test_one_uid_in_a_new_series_of_another_patient_is_a_correction_only_with_the_same_pixels(
    make_site, gamma, withdrawn
):
    site = make_site()
    site.process(first := film())
    site.process(film(chest(gamma), SOPInstanceUID=first.SOPInstanceUID, PatientID="OTHER"))
    assert [job["withdrawn"] for job in site.jobs() if job["status"] == "done"] == [withdrawn, False]


@pytest.mark.parametrize(
    "correction",
    [{"PatientName": "Right^Name"}, {"AccessionNumber": "B200"}, {"PatientBirthDate": "19520101"}, {"PatientSex": "M"}],
)
def test_corrected_demographics_give_a_new_result_that_has_them(make_site, correction):
    site, first = make_site(worker={}), film()
    site.process(first, second := beside(first, chest(1.1)))
    old, pictures = site.delivered(), len(site.delivered("OT"))
    site.process(again(first, **correction))
    site.process(again(second, chest(1.1), **correction))
    assert (site.statuses(), site.events("withdrawn")) == (["done", "done", "unchanged"], [])
    assert predecessors(site.delivered()[2]) == {old[0].SOPInstanceUID}
    for document in (*site.delivered()[2:], *site.delivered("OT")[pictures:]):
        assert {keyword: document[keyword].value for keyword in correction} == correction


def test_both_accessions_find_the_study_until_it_is_erased(site):
    site.process(first := film(AccessionNumber="ACC-WRONG", **UNIVERSAL))
    site.process(again(first, AccessionNumber="ACC-RIGHT", **UNIVERSAL))
    assert "ACC-" not in json.dumps(site.events())
    for accession in ("ACC-WRONG", "ACC-RIGHT"):
        assert site.command("audit", "show", accession)[1].count(" result ") == 2
        assert [row["accession"] for row in site.replay(accession=accession)] == ["ACC-RIGHT"] * 2
    site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    with site.database.read() as session:
        rows = str([session.execute(select(table)).all() for table in Base.metadata.tables.values()])
    assert ("ACC-" in rows, "'1.2.3'" in rows) == (False, False)


@pytest.mark.parametrize("issuer", [{"IssuerOfPatientID": "NORTH"}, UNIVERSAL])
@pytest.mark.parametrize("adds", [True, False])
def test_a_copy_that_adds_or_drops_an_issuer_changes_nothing(make_site, issuer, adds):
    site, first = make_site(worker={}), film(**{} if adds else issuer)
    site.process(first)
    sent = site.events("delivered")
    site.process(again(first, **issuer if adds else {}))
    assert (site.statuses(), site.events("delivered")) == (["done", "unchanged"], sent)


def test_a_copy_shows_which_issuer_the_patient_has(site):
    site.process(first := film(), second := beside(first, chest(1.1)))
    site.process(again(first, IssuerOfPatientID="NORTH"), third := beside(first, chest(0.9), IssuerOfPatientID="NORTH"))
    read = {group[0] for group in groups_of(site.delivered()[-1])}
    assert (read, site.events("withdrawn")) == ({one.SOPInstanceUID for one in (first, second, third)}, [])
    site.process(again(first, IssuerOfPatientID="SOUTH"))
    assert len(site.events("withdrawn")) == 2


@pytest.mark.parametrize("correction", [{"PatientID": "RIGHT"}, {"PatientName": "Right^Name"}])
@pytest.mark.parametrize("repeat", [lambda wrong: wrong, recoded])
def test_the_old_wrong_file_again_does_not_undo_its_correction(site, correction, repeat):
    site.process(wrong := film())
    site.process(again(wrong, **correction))
    before = site.jobs(), site.events("delivered")
    for _ in range(2):
        site.process(repeat(wrong))
    assert (site.jobs(), site.events("delivered")) == before
    assert site.events("received")[-1]["reason"] == "a later version of it has arrived before"
    assert site.problems() == []


def test_a_correction_that_is_rejected_makes_way_for_the_first_file(make_site):
    site = make_site()
    site.process(first := film())
    site.process(moved := again(first, PatientID="OTHER"))
    site.process(rejection_note(moved), first)
    assert site.delivered()[-1].PatientID == PATIENT_ID


@pytest.mark.parametrize(
    "change", [{"IssuerOfPatientID": "NORTH"}, {"PatientID": "MERGED"}, {"PatientName": "As^Registered"}]
)
def test_a_pulled_copy_withdraws_and_sends_nothing(make_site, change):
    site = make_site(worker={})
    site.process(first := film())
    sent = site.events("delivered")
    site.pull(beside(first, ViewPosition="LL", **change), again(first, **change))
    site.process()
    assert (site.events("withdrawn"), site.events("delivered")) == ([], sent)
    assert "declined" not in site.statuses()


@pytest.mark.parametrize("change", [{"PatientID": "RIGHT"}, {"PatientName": "Right^Name"}])
def test_a_correction_still_counts_if_it_was_pulled_before(make_site, change):
    site = make_site()
    site.process(first := film())
    site.pull(corrected := again(first, **change))
    site.process()
    site.process(corrected)
    site.process(first)
    assert site.jobs()[0]["withdrawn"] == ("PatientID" in change)
    newest = site.delivered()[-1]
    assert (newest.PatientID, newest.PatientName) != (PATIENT_ID, NAME)


def test_a_file_that_comes_live_is_read_if_its_later_version_was_only_pulled_and_is_pruned(make_site):
    site = make_site()
    site.pull(first := film())
    site.process()
    site.prune()
    site.pull(recoded(first))
    site.process()
    site.prune()
    site.process(first)
    assert len(site.delivered()) == 2


def test_a_pulled_copy_mends_a_damaged_image(make_site):
    site = make_site()
    site.process(damaged := corrupt())
    site.pull(again(damaged))
    site.process()
    assert site.statuses() == ["failed", "done"]


def test_a_declined_film_with_the_uid_of_a_read_one_does_not_take_its_place(make_site):
    site = make_site()
    site.process(first := film())
    site.process(beside(first, np.zeros((400, 400), np.uint16), SOPInstanceUID=first.SOPInstanceUID))
    assert statuses_of_images(site) == ["done", "declined"]
