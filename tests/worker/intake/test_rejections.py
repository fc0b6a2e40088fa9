"""Rejection notes, in and out, and the other objects of a study that are not images."""

import subprocess

import pytest
from pydicom import uid

from tests.support.films import PATIENT_ID, again, beside, chest, film, rejection_note, saved
from tests.support.needs import program, shared_file
from tests.support.reports import groups_of, named_by
from worker.delivery.retraction import retract_next


def title_of(note):
    return note.ConceptNameCodeSequence[0].CodeValue


def test_what_went_to_the_wrong_patient_is_taken_back_by_a_note(make_site, database_url):
    site = make_site(database_url=database_url, worker={})
    site.process(first := film(IssuerOfPatientID="NORTH"))
    sent = {(one.SOPClassUID, one.SOPInstanceUID) for one in (*site.delivered(), *site.delivered("OT"))}
    site.process(again(first, PatientID="RIGHT"))
    (note,) = site.delivered("KO")
    assert (len(sent), named_by(note), title_of(note)) == (3, sent, "113037")
    assert (note.PatientID, note.IssuerOfPatientID, note.StudyInstanceUID) == (
        PATIENT_ID,
        "NORTH",
        first.StudyInstanceUID,
    )
    statuses = site.statuses()
    site.process(note)
    assert (site.statuses(), site.problems()) == (statuses, [])
    assert "the rejection note" in site.command("audit", "show", first.StudyInstanceUID)[1]
    assert site.command("erase", "--patient-id", PATIENT_ID, "--yes")[0] == 0
    assert not [path for path in site.folder.root.rglob("*.dcm") if PATIENT_ID.encode() in path.read_bytes()]


def test_a_note_still_goes_out_when_a_new_result_replaces_the_withdrawn_one(make_site):
    site, first = make_site(), film()
    site.process(first, second := beside(first, chest(1.1)))
    site.receive(rejection_note(first))
    assert retract_next(site.journal, site.settings)
    site.process()
    assert [title_of(note) for note in site.delivered("KO")] == ["113001"]
    assert {group[0] for group in groups_of(site.delivered()[-1])} == {second.SOPInstanceUID}


@pytest.mark.parametrize("note_first", [True, False])
def test_a_rejected_image_is_never_read_whichever_comes_first(site, note_first):
    image = film()
    for item in (rejection_note(image), image, image)[:: 1 if note_first else -1]:
        site.receive(item)
    site.process(image)
    assert set(site.statuses()) == {"unrouted"}
    assert "a rejection note withdrew it" in site.jobs()[-1]["reason"]


def test_what_was_never_sent_needs_no_note_and_is_never_sent(make_site):
    site = make_site()
    site.receive(image := film())
    site.work()
    site.process(rejection_note(image))
    assert site.events("delivered") == []


def test_an_expired_study_gets_no_note_and_may_be_sent_again(make_site):
    site = make_site()
    site.process(image := film())
    site.process(rejection_note(image, title="113039"))
    site.process(image)
    assert (site.statuses(), site.delivered("KO")) == (["done", "unrouted", "done"], [])


@pytest.mark.parametrize("change", [{"title": "113000"}, {"StudyInstanceUID": "1.2.3"}])
def test_a_key_image_note_or_a_note_of_another_study_withdraws_nothing(make_site, change):
    site = make_site()
    site.process(image := film())
    site.process(rejection_note(image, **change))
    assert site.events("withdrawn") == []


def test_a_commercial_products_results_are_not_work(make_site):
    site = make_site(routes=[{"name": "everything", "model": "chest"}])
    site.process(*(path.read_bytes() for path in shared_file("dicom/vendor-results").iterdir()))
    assert set(site.statuses()) == {"unrouted"}


def test_what_is_not_an_image_is_skipped_with_its_reason_and_the_rest_is_read(make_site, tmp_path):
    site, image = make_site(), film()
    saved(image, tmp_path).rename(tmp_path / "IM1")
    subprocess.run([program("dcmmkdir", "dcmtk"), "+I", "IM1"], cwd=tmp_path, check=True)
    classes = (
        uid.XRayRadiationDoseSRStorage,
        uid.EncapsulatedPDFStorage,
        uid.GrayscaleSoftcopyPresentationStateStorage,
    )
    site.process(*(beside(image, SOPClassUID=one) for one in classes), (tmp_path / "DICOMDIR").read_bytes(), image)
    reasons = [f"not an image ({name})" for name in (*(one.name for one in classes), "a DICOMDIR")]
    assert [event["reason"] for event in site.events("received")] == [*reasons, None]
    assert sorted(site.statuses()) == ["done", "unrouted"]
