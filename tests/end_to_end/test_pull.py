"""`wetread pull`, against Orthanc."""

import json
import threading
from datetime import date, timedelta
from unittest import mock

import pytest

from dicom_node.errors import RefusedError
from dicom_node.net.peers import Peer
from dicom_node.net.query_retrieve import Archive
from dicom_node.net.storage_scp import Listener, ListenerConfig
from tests.support.films import again, beside, chest, film, saved
from tests.support.servers import HOST, Orthanc, free_port, storescu
from tests.support.site import TESTER
from worker.errors import UnavailableError
from worker.intake.backfill import Puller, Source
from worker.intake.records import pulls


def test_past_studies_are_fetched_behind_live_work_and_sent_only_if_asked(make_site, tmp_path):
    port = free_port()
    with Orthanc(tmp_path, port) as orthanc:
        pacs = {"name": "pacs", "ae_title": "PACS", "host": HOST, "port": orthanc.port}
        site = make_site(destinations=[pacs])
        old = [film(StudyDate=f"2020030{day}", AccessionNumber=f"A{day}") for day in (1, 2, 3)]
        others = [
            beside(old[0], chest(1.1), StudyDate="20200301", AccessionNumber="A1"),
            film(StudyDate="20200302", Modality="CT"),
        ]
        assert storescu(orthanc.port, *(saved(one, tmp_path) for one in (*old, *others)), called="PACS").returncode == 0

        def pull(*arguments):
            status, said = site.command("pull", *arguments, "--per-minute", 6000, "--json")
            return status, [(line["study_uid"], line["objects"]) for line in map(json.loads, said.splitlines())]

        with pytest.raises(UnavailableError, match=r"1 failed\. Is the listener running"):
            pull("--accession", "A1")
        with site.folder.incoming() as incoming:
            listener = Listener(
                ListenerConfig(HOST, port, ["WETREAD"], ["PACS"], 4, 60, 2**30, 0), incoming, site.intake.keep
            )
            dates = ("--since", "2020-02-29", "--until", "2020-03-02", "--modality", "cr")
            assert (len(pull(*dates, "--dry-run")[1]), site.events("received")) == (2, [])
            assert pull(*dates) == (0, [(old[0].StudyInstanceUID, 2), (old[1].StudyInstanceUID, 1)])
            with site.database.read() as session:  # All has arrived, so a correction that comes now is live.
                assert pulls.under_way(session, old[0].StudyInstanceUID) is None
            site.receive(live := film(AccessionNumber="LIVE"))
            site.process()
            assert site.events("result")[0]["study_uid"] == live.StudyInstanceUID
            assert site.statuses() == ["done"] * 3
            assert [len(orthanc.reports(one.StudyInstanceUID)) for one in (*old, live)] == [0, 0, 0, 2]

            pull("--accession", "A2", "--accession", "A3", "--send")
            site.process()
            assert [len(orthanc.reports(one.StudyInstanceUID)) for one in old] == [0, 2, 2]
            with pytest.raises(UnavailableError, match="found 0"):
                pull("--accession", "A")
            with pytest.raises(UnavailableError, match="does the PACS know it"):
                pull("--accession", "A1", "--to", "NOBODY")
            listener.drain(1)
    assert "asked of pacs, by" in site.command("audit", "show", "A3")[1]


def test_a_pull_takes_nothing_from_a_live_job_of_the_same_study(make_site):
    site, image = make_site(), film()
    site.receive(image)
    with site.database.write() as session:
        pulls.expect(session, image.StudyInstanceUID, False, timedelta(hours=1))
    site.process(image)
    assert len(site.delivered()) == 2


@pytest.mark.parametrize(("arrived", "withdrawn"), [(1, True), (0, False)])
def test_a_correction_right_after_a_pull_counts_unless_pulled_objects_are_still_due(make_site, arrived, withdrawn):
    site, image = make_site(), film()

    def move(*_):
        for _ in range(arrived):
            site.receive(image)
        return 1

    puller = Puller(site.database, TESTER, Source("pacs", mock.Mock(move=move)), "WETREAD", send=True)
    list(puller.fetch([image.StudyInstanceUID], 6000, threading.Event()))
    site.process(*[image] * (1 - arrived))
    site.process(again(image, PatientID="RIGHT"))
    assert site.jobs()[0]["withdrawn"] == withdrawn


def test_studies_are_asked_for_no_faster_than_the_limit():
    waits, puller = [], mock.Mock()
    stop = mock.Mock(wait=lambda seconds: waits.append(seconds))
    with mock.patch("time.monotonic", return_value=100):
        list(Puller.fetch(puller, "abc", 6, stop))
    assert waits == [0, 10, 10]


def test_a_day_is_found_whole_in_an_archive_that_limits_its_answers(tmp_path):
    times = ("0000", "081500", "081501.5", "1159", "120000", "235959.9")
    films = [film(StudyDate="20200301", StudyTime=time, Modality="CR") for time in times]
    scans = [film(StudyDate="20200301", StudyTime="081500", Modality="CT") for _ in range(4)]
    with Orthanc(tmp_path, LimitFindResults=3) as orthanc:
        assert storescu(orthanc.port, *(saved(one, tmp_path) for one in scans + films), called="PACS").returncode == 0
        archive = Archive(Peer("PACS", HOST, orthanc.port), "WETREAD")
        assert sorted(archive.find(date(2020, 3, 1), ["CR", "DX"])) == sorted(one.StudyInstanceUID for one in films)
        with pytest.raises(
            RefusedError, match="0xFE00"
        ):  # No search can tell these apart, and none is left out in silence.
            archive.find(date(2020, 3, 1), ["CT"])
