"""Catch-up against Orthanc, stepped by hand. tests/end_to_end/test_catching_up.py has the daemon."""

import json
import urllib.request
from contextlib import ExitStack
from datetime import timedelta
from unittest import mock

import numpy as np
import pytest
from pydicom import uid

from dicom_node.errors import PeerError, RefusedError
from dicom_node.net.query_retrieve import Archive
from dicom_node.net.storage_scp import Listener, ListenerConfig
from tests.support.clock import clock_moved
from tests.support.films import PATIENT_ID, beside, chest, encoded, film, rejection_note
from tests.support.servers import HOST, Orthanc, free_port
from worker.intake.catch_up import found
from worker.intake.catch_up.rounds import CatchUp
from worker.intake.records import pulls
from worker.monitoring.health import ProblemKind
from worker.monitoring.status import StatusService

SMALL = np.zeros((4, 4), np.uint16)
SCAN = {"Modality": "CT", "SOPClassUID": uid.CTImageStorage}


def day(ago=0):
    return f"{found.today() - timedelta(days=ago):%Y%m%d}"


def recent(pixels=SMALL, ago=0, **tags):
    return film(pixels, StudyDate=day(ago), **tags)


def more(other, pixels=SMALL, **tags):
    return beside(other, pixels, StudyDate=other.StudyDate, **tags)


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("pacs"), port := free_port()) as server:
        server.wetread_port = port
        yield server


class Hospital(ExitStack):
    """A site with its listener, beside an Orthanc that forwards nothing."""

    def __init__(self, site, orthanc):
        super().__init__()
        self.site, self.orthanc = site, orthanc
        for patient in orthanc.json("/patients"):
            self._request(f"/patients/{patient}", method="DELETE")
        config = ListenerConfig(HOST, orthanc.wetread_port, ["WETREAD"], ["PACS"], 4, 60, 2**30, 0)
        self.listener = Listener(config, self.enter_context(site.folder.incoming()), site.intake.keep)
        self.callback(lambda: self.listener.drain(1))

    def _request(self, path, **options):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(opener.open(urllib.request.Request(self.orthanc.url + path, **options)))

    def archive(self, *items):
        for item in items:
            self._request("/instances", data=encoded(item))

    def catch_up(self, running=None):
        """One search and all that is then due, by a daemon that has just started. Gives the UIDs that arrive."""
        before = len(self.site.events("received"))
        running = running or CatchUp(self.site.in_force, self.site.database, self.site.settings.destinations[0])
        while True:
            moves = len(self.site.events("caught_up"))
            if not running.step() and moves == len(self.site.events("caught_up")):
                return [event["sop_instance_uid"] for event in self.site.events("received")[before:]]

    def problems(self):
        return [one.text for one in self.site.service(StatusService).present()[1] if one.kind == ProblemKind.CATCH_UP]


@pytest.fixture
def make_hospital(make_site, orthanc):
    with ExitStack() as stack:

        def make(**settings):
            pacs = {"name": "pacs", "ae_title": "PACS", "host": HOST, "port": orthanc.port, "catch_up": True}
            return stack.enter_context(Hospital(make_site(destinations=[pacs], **settings), orthanc))

        yield make


def uids(*items):
    return [item.SOPInstanceUID for item in items]


def test_only_what_is_missing_and_wanted_is_moved_and_only_once(make_hospital, database_url):
    hospital = make_hospital(database_url=database_url, worker={"heat_maps": True})
    site = hospital.site
    assert hospital.catch_up() == []
    missed, here, partly = recent(chest(), ago=2), recent(), recent()
    same_series, other_series = more(partly, SeriesInstanceUID=partly.SeriesInstanceUID), more(partly)
    unwanted = [recent(**SCAN), recent(BodyPartExamined="KNEE"), recent(ago=9), more(missed, **SCAN)]
    site.process(here, partly)
    hospital.archive(missed, here, partly, same_series, other_series, *unwanted)
    assert sorted(hospital.catch_up()) == sorted(uids(missed, same_series, other_series))
    site.process()
    assert [event["priority"] for event in site.events("queued")] == [5] * 4
    assert len(hospital.orthanc.reports(missed.StudyInstanceUID)) == 2
    assert (hospital.catch_up(), hospital.problems(), site.problems()) == ([], [], [])
    with mock.patch.object(Archive, "series", side_effect=AssertionError("a study that has not changed is left alone")):
        assert hospital.catch_up() == []


def test_what_was_pruned_erased_or_has_expired_is_not_fetched_again(make_hospital):
    hospital = make_hospital()
    site, lymph_node = hospital.site, recent(Modality="SM", PatientID="EXPIRED")
    site.process(pruned := recent(PatientID="PRUNED"), erased := recent(), lymph_node)
    with clock_moved(days=8):
        site.scheduler.expire()
    site.prune()
    site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    hospital.archive(pruned, erased, more(erased), lymph_node, late := more(pruned, PatientID="PRUNED"))
    assert hospital.catch_up() == uids(late)


def test_a_rejection_note_is_fetched_before_its_image(make_hospital):
    hospital = make_hospital()
    knee = recent(BodyPartExamined="KNEE")
    hospital.archive(rejected := recent(), note := rejection_note(rejected), knee, rejection_note(knee))
    assert hospital.catch_up() == uids(note, rejected)
    hospital.site.process()
    assert hospital.site.events("result") == []


def test_a_first_search_takes_only_the_newest_few_and_later_ones_take_all(make_hospital, monkeypatch, caplog):
    hospital = make_hospital()
    caplog.set_level("INFO")
    monkeypatch.setattr(found, "FIRST_STUDIES", 2)
    earlier = [recent(ago=2), recent(ago=1), *(recent(StudyTime=f"0{hour}0000") for hour in (1, 2, 3))]
    hospital.archive(*earlier)
    assert hospital.catch_up() == uids(earlier[4], earlier[3])
    assert "leaves out 3 earlier" in caplog.text
    hospital.archive(more(earlier[0]), *(later := [recent(ago=ago) for ago in (0, 1, 2)]))
    assert hospital.catch_up() == uids(*later)


def test_the_routes_age_limit_and_titles_count(make_hospital):
    hospital = make_hospital(max_age_days=0)
    hospital.archive(recent(ago=1), new := recent())
    assert hospital.catch_up() == uids(new)
    hospital.site.restart(routes=[{"name": "called", "model": "chest", "called_ae": "OTHER"}])
    with pytest.raises(RefusedError):
        hospital.catch_up()
    assert hospital.problems() == ["catch-up cannot search pacs: no route takes what PACS sends to WETREAD"]


def test_a_study_that_is_being_pulled_is_left_to_that(make_hospital):
    hospital = make_hospital()
    hospital.archive(image := recent())
    with hospital.site.database.write() as session:
        pulls.expect(session, image.StudyInstanceUID, False, timedelta(hours=1))
    assert hospital.catch_up() == []
    with clock_moved(hours=2):
        assert hospital.catch_up() == uids(image)


def test_failures_show_in_status_and_are_tried_again(make_hospital):
    hospital = make_hospital()
    site = hospital.site
    hospital.archive(image := recent())
    with mock.patch.object(Archive, "studies", side_effect=PeerError("it is down")), pytest.raises(PeerError):
        hospital.catch_up()
    assert hospital.problems() == ["catch-up cannot search pacs: it is down"]

    running = CatchUp(site.in_force, site.database, site.settings.destinations[0])
    with mock.patch.object(Archive, "move_series", return_value=1) as move:
        assert (hospital.catch_up(running), hospital.problems(), move.call_count) == ([], [], 1)
        with clock_moved(minutes=1):
            hospital.catch_up(running)
        assert "cannot fetch 1 study(ies) from pacs: the archive says that it sent" in hospital.problems()[0]
    with clock_moved(minutes=4):
        assert (hospital.catch_up(running), hospital.problems()) == (uids(image), [])
    with clock_moved(hours=2):
        assert hospital.problems() == ["catch-up has not searched pacs for 120 minutes"]


def test_from_an_archive_that_lists_no_series_whole_studies_are_moved(make_hospital):
    hospital = make_hospital()
    hospital.site.process(here := recent(), partly := recent())
    hospital.archive(here, partly, rest := more(partly), missed := recent())
    with mock.patch.object(Archive, "series", side_effect=RefusedError("not at that level")):
        ours = {event["sop_instance_uid"] for event in hospital.site.events("delivered")}
        assert set(hospital.catch_up()) - ours == set(uids(partly, rest, missed))
        hospital.site.process()
        assert hospital.catch_up() == []


def test_scans_stay_in_an_archive_that_never_says_a_class(make_hospital):
    hospital, ask = make_hospital(), Archive._ask

    def without_classes(archive, query):
        for keyword in ("SOPClassUID", "SOPClassesInStudy"):
            query.pop(keyword, None)
        return ask(archive, query)

    hospital.archive(recent(**SCAN), image := recent())
    with mock.patch.object(Archive, "_ask", without_classes):
        assert hospital.catch_up() == uids(image)


def test_a_description_that_the_archive_cannot_spell_rules_nothing_out(make_hospital):
    hospital = make_hospital(routes=[{"name": "chest", "model": "chest", "tags": {"SeriesDescription": "胸部*"}}])
    hospital.archive(image := recent(SpecificCharacterSet="ISO_IR 192", SeriesDescription="胸部 PA"))
    assert hospital.catch_up() == uids(image)
