"""One current result for each study, patient and deployment."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from pydicom import dcmread, uid

from tests.support.films import LEG, PATIENT_ID, again, beside, chest, corrupt, encoded, film
from tests.support.reports import groups_of, predecessors, text_of
from worker.routing.rules import Route


def test_the_same_image_again_changes_nothing(site):
    first = film()
    site.process(first)
    site.process(first)
    assert site.statuses() == ["done"]
    first.compress(uid.JPEGLSLossless, generate_instance_uid=False)
    site.process(first)
    site.process(beside(first, ViewPosition="LL"))
    assert site.statuses() == ["done", "unchanged", "unchanged"]
    assert len(site.delivered()) == 2
    assert [event["duplicate"] for event in site.events("received")] == [False, True, False, False]


def test_a_failed_image_is_tried_each_time_that_it_is_sent_but_reported_once(site):
    broken = corrupt()
    for _ in range(3):
        site.process(broken)
    assert (site.statuses(), len(site.delivered())) == (["failed", "unchanged", "unchanged"], 1)
    for _ in range(2):
        site.process(again(broken))
    assert site.statuses()[3:] == ["done"]


def test_our_results_never_become_work(make_site):
    site = make_site(routes=[Route(name="everything", model="chest")])
    site.process(film())
    site.process(*site.delivered())
    assert site.statuses() == ["done"]
    assert site.events("received")[-1]["reason"] == "one of wetread's own results"


def test_a_late_image_gives_a_result_that_names_the_one_it_replaces(site):
    first = film()
    site.process(first)
    site.process(second := beside(first, chest(1.1)))
    *old, text, coded = site.delivered()
    assert [predecessors(text), predecessors(coded)] == [{document.SOPInstanceUID} for document in old]
    assert {group[0] for group in groups_of(coded)} == {first.SOPInstanceUID, second.SOPInstanceUID}


def test_new_pixels_under_one_uid_are_read_and_both_are_kept(site):
    site.receive(first := film())
    site.work()
    site.process(again(first, chest(1.1)))
    old, new = site.jobs()
    assert old["findings"] != new["findings"]
    assert {event["job"] for event in site.events("delivered")} == {new["job"]}
    assert len(site.events("cancelled")) == 2
    (conflict,) = site.events("conflict")
    assert all(site.folder.instance(conflict[key]).exists() for key in ("old_sha256", "new_sha256"))


def test_nothing_more_goes_to_the_patient_that_was_corrected(site):
    site.receive(first := film())
    site.work()
    site.receive(again(first, PatientID="RIGHT"))
    site.deliver()
    assert site.delivered() == []
    site.process()
    assert [document.PatientID for document in site.delivered()] == ["RIGHT", "RIGHT"]
    assert sorted(site.statuses()) == ["done", "done", "superseded"]


def test_the_operator_is_shown_what_went_to_the_wrong_patient(site):
    site.process(first := film())
    sent = [document.SOPInstanceUID for document in site.delivered()]
    site.process(again(first, PatientID="RIGHT"))
    assert site.jobs()[0]["remove"] == site.events("withdrawn")[0]["remove"] == {"folder": sent}


def test_a_correction_that_is_undone_gives_the_first_patient_a_result_again(site):
    first = film()
    for copy in (first, again(first, PatientID="OTHER")):
        site.receive(copy)
        site.work()
    site.process(again(first, ImageComments="corrected back"))
    assert [document.PatientID for document in site.delivered()] == [PATIENT_ID] * 2


def test_a_result_is_withdrawn_even_if_its_image_was_recoded_before_it_moved(site):
    site.receive(first := film())
    site.work()
    site.receive(again(first, ImageComments="the same pixels"))
    site.work()
    site.process(again(first, PatientID="RIGHT"))
    assert {document.PatientID for document in site.delivered()} == {"RIGHT"}


@pytest.mark.parametrize("other", [{"PatientID": "OTHER"}, {"IssuerOfPatientID": "SOUTH"}])
def test_two_patients_in_one_study_get_a_result_each(site, other):
    first = film()
    site.process(first, second := beside(first, **other))
    coded = [document for document in site.delivered() if document.SOPClassUID == uid.ComprehensiveSRStorage]
    for document, source in zip(coded, (first, second), strict=True):
        assert (document.PatientID, document.get("IssuerOfPatientID")) == (
            source.PatientID,
            source.get("IssuerOfPatientID"),
        )
        assert {group[0] for group in groups_of(document)} == {source.SOPInstanceUID}


def test_a_study_stays_open_while_it_is_arriving(site):
    site.arriving.add(site.receive(film()))
    site.work()
    assert site.jobs() == []


def test_each_image_restarts_the_clock(make_site):
    site, first = make_site(), film()
    site.receive(first)
    replace(site.intake, quiet_time=timedelta(hours=1)).keep(
        site.arrival(beside(first, SOPClassUID=uid.EncapsulatedPDFStorage))
    )
    site.work()
    assert site.jobs() == []


def test_a_slow_correction_gives_the_old_patient_no_result_for_the_images_still_to_come(site):
    first = film()
    site.process(first, beside(first, chest(1.1)))
    site.arriving.add(site.receive(again(first, PatientID="RIGHT")))
    site.process()
    assert (site.statuses(), len(site.delivered())) == (["done"], 2)


def test_what_is_not_read_is_recorded_with_its_reason(site):
    site.process(film(Modality="CT"), encoded(film())[:300], corrupt(), film(np.zeros((400, 400), np.uint16)))
    unrouted, unparsable, broken, blank = site.jobs()
    assert (unrouted["status"], unrouted["model"], unrouted["reason"]) == ("unrouted", None, "no route takes it")
    assert (unparsable["status"], unparsable["study_uid"]) == ("failed", None)
    assert (broken["status"], broken["attempts"], broken["findings"]) == ("failed", 1, [])
    assert (blank["status"], blank["reason"]) == ("declined", "it is blank")
    assert [text_of(document).count("NOT READ") for document in site.delivered()] == [1, 1]
    assert site.problems() == []


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: film(dcmread(LEG).pixel_array, 10, "MONOCHROME1"), "does not look like a frontal chest film"),
        (lambda: film(PatientAge="007Y"), "under 18"),
        (lambda: film(ViewPosition="ll"), "its view is LL"),
        (lambda: film(SOPClassUID=uid.DigitalXRayImageStorageForProcessing), "FOR PROCESSING"),
    ],
)
def test_an_unsuitable_image_is_declined_alone_and_left_out_of_a_study(make_site, make, reason):
    site, unsuitable = make_site(), make()
    site.process(unsuitable)
    site.process(good := beside(unsuitable))
    declined, done = site.jobs()
    assert (declined["status"], declined["findings"], done["status"]) == ("declined", [], "done")
    assert reason in declined["reason"]
    assert {group[0] for group in groups_of(site.delivered()[-1])} == {good.SOPInstanceUID}


def test_an_unrouted_image_is_read_when_it_is_sent_to_a_title_that_routes(make_site):
    site, image = make_site(routes=[Route(name="by title", model="chest", called_ae="CHEST")]), film()
    site.process(image)
    site.receive(image, called_ae="CHEST")
    site.process(image)
    assert site.statuses() == ["unrouted", "done"]


def test_a_recorded_result_goes_out_once_a_route_that_sends_takes_the_same_image(make_site):
    routes = [Route(name="live", model="chest", called_ae="LIVE"), Route(name="quiet", model="chest", destinations=[])]
    site, image = make_site(routes=routes), film()
    site.process(image)
    site.receive(image, called_ae="LIVE")
    site.process()
    assert (site.statuses(), len(site.delivered())) == (["done", "unchanged"], 2)


def test_a_route_can_record_only(make_site):
    site = make_site(routes=[Route(name="quiet", model="chest", destinations=[])])
    site.process(film())
    assert [(job["status"], job["undelivered"]) for job in site.jobs()] == [("done", 0)]
    assert site.delivered() == []
