"""What `[retention]` removes, and what still works afterwards."""

import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from pydicom import dcmread
from sqlalchemy import select

from migrations.versions import r0007_upkeep
from tests.support.clock import clock_moved
from tests.support.films import PATIENT_ID, again, beside, film
from tests.support.servers import wait_for
from worker.admin import retention
from worker.admin.retention import RetentionService
from worker.db.tables import ErasedUid, ReturnedStudy, Study
from worker.errors import ConflictError, NoMatchError
from worker.processes.daemon.upkeep import keeping_up
from worker.storage import atomic, journal

SMALL = np.zeros((4, 4), np.uint16)


@pytest.fixture
def flagging(make_site, altered):
    """A site whose every result has a heat map."""
    routes = [{"name": "all", "model": altered(effusion=0.0001)}]
    return lambda **settings: make_site(routes=routes, worker={"heat_maps": True}, **settings)


def after(site, days):
    with clock_moved(days=days):
        while site.service(RetentionService).remove_old():
            pass


def modalities(folder):
    return sorted("SR" if dcmread(path).Modality == "SR" else "picture" for path in folder.rglob("*.dcm"))


def test_inputs_and_pictures_go_at_their_ages_and_the_rest_still_works(flagging, database_url):
    site = flagging(database_url=database_url, retention={"inputs_days": 30, "images_days": 10})
    site.process(first := film())
    reports, before = site.folder.root / "reports", site.events()
    after(site, 9)
    assert (site.events(), set(modalities(reports))) == (before, {"SR", "picture"})
    after(site, 11)
    assert modalities(reports) == modalities(site.folder.results) == ["SR", "SR"]
    assert (site.replay()[0]["verdict"], site.problems()) == ("identical", [])
    after(site, 31)
    assert (list(site.folder.inputs()), site.problems(), len(site.events("pruned"))) == ([], [], 2)
    assert site.replay()[0]["reason"] == "its inputs were pruned"

    assert "Retention has removed its pictures" in site.command("resend", 1)[1]
    site.deliver()
    assert (site.jobs()[0]["undelivered"], modalities(site.folder.results)) == (0, ["SR", "SR"])

    site.process(again(first, PatientID="RIGHT"))
    note = dcmread(site.folder.results / f"{site.events('recalled')[0]['sop_instance_uid']}.dcm")
    references = [item.ReferencedSOPSequence[0] for item in note.ContentSequence if "ReferencedSOPSequence" in item]
    named = {reference.ReferencedSOPInstanceUID for reference in references}
    assert named == {made["sop_instance_uid"] for made in site.events("result")[0]["documents"]}
    site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    assert site.problems() == []


def test_by_default_nothing_is_removed(flagging):
    site = flagging()
    site.process(film())
    after(site, 10_000)
    assert site.events("pruned") == []


def test_a_picture_stays_until_it_is_delivered_and_is_never_queued_afterwards(flagging, tmp_path):
    places = [{"name": "pacs", "folder": tmp_path / "pacs"}]
    site = flagging(retention={"images_days": 1}, destinations=places)
    site.receive(first := film())
    site.work()
    after(site, 2)
    site.deliver()
    assert "picture" in modalities(tmp_path / "pacs")
    after(site, 2)
    more = [{"name": "new", "folder": tmp_path / "new"}, {"name": "maps", "folder": tmp_path, "objects": "heat-map"}]
    site.restart(destinations=places + more)
    site.process(first)
    assert (modalities(tmp_path / "new"), site.jobs()[0]["undelivered"], site.problems()) == (["SR", "SR"], 0, [])
    with pytest.raises(ConflictError, match="retention has removed its pictures"):
        site.command("resend", 1, "--destination", "maps")


def test_no_hold_of_the_lock_deletes_more_than_a_few_files(make_site, monkeypatch):
    site, holds = make_site(retention={"inputs_days": 1}), []
    first = film(SMALL, Modality="CT")
    site.process(first, *(beside(first, SMALL, Modality="CT") for _ in range(8)))
    site.process(*(film(SMALL, Modality="CT") for _ in range(5)))
    for module in (journal, retention):
        monkeypatch.setattr(module, "FILES_PER_STEP", 2)
    write, remove = site.database.write, atomic.remove
    monkeypatch.setattr(site.database, "write", lambda: holds.append([]) or write())
    monkeypatch.setattr(atomic, "remove", lambda paths: holds[-1].extend(paths) or remove(paths))
    after(site, 2)
    assert (sum(map(len, holds)), list(site.folder.inputs()), site.problems()) == (14, [], [])
    assert max(map(len, holds)) <= 3


def test_the_daemon_removes_by_itself_and_says_so(make_site):
    site = make_site(retention={"inputs_days": 1})
    site.process(scan := film(SMALL, Modality="CT"))
    with clock_moved(days=2), keeping_up(site.in_force, site.journal):
        wait_for(lambda: not list(site.folder.inputs()))
    assert "by the [retention] settings" in site.command("audit", "show", scan.StudyInstanceUID)[1]


def test_the_patient_of_an_unrouted_study_is_forgotten_even_if_it_was_pruned_first(make_site):
    site = make_site(retention={"inputs_days": 1})
    site.process(film(SMALL, Modality="CT"))
    after(site, 2)
    with clock_moved(days=8):
        site.scheduler.expire()
    with site.database.read() as session:
        assert (session.scalar(select(Study.patient_id)), site.problems()) == ("", [])


def returned(site):
    return json.loads(site.command("status", "--json")[1])["returned_studies"]


def test_an_erased_study_that_is_sent_again_is_shown_until_it_is_erased_or_kept(site):
    site.process(first := film())
    site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    site.process(film(SMALL, Modality="CT"))
    assert returned(site) == []
    site.process(first, beside(first, SMALL, Modality="CT"))
    said = site.command("status")[1]
    assert "1 erased study(ies) have been sent again" in said
    assert (first.StudyInstanceUID in said, PATIENT_ID in said, len(site.events("returned"))) == (True, False, 1)
    site.command("erase", "--study", first.StudyInstanceUID, "--yes")
    assert returned(site) == []

    site.receive(film(SMALL, SOPInstanceUID=first.SOPInstanceUID, StudyInstanceUID="1.2.3"))
    assert returned(site) == ["1.2.3"]
    site.command("keep", "1.2.3")
    site.receive(film(SMALL, SOPInstanceUID=first.SOPInstanceUID, StudyInstanceUID="1.2.3"))
    assert (returned(site), len(site.events("kept")), site.problems()) == ([], 1, [])
    with pytest.raises(NoMatchError):
        site.command("keep", "1.2.3")


def test_an_expired_study_and_another_patients_part_do_not_count_as_erased(make_site):
    site = make_site()
    site.process(expired := film(SMALL, Modality="CT", PatientID="EXPIRED"))
    replace(site.scheduler, unrouted_life=timedelta(0)).expire()
    site.receive(first := film(SMALL))
    site.receive(beside(first, SMALL, PatientID="OTHER"))
    site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    site.receive(expired)
    site.receive(beside(first, SMALL, PatientID="OTHER"))
    assert returned(site) == []
    site.receive(first)
    assert returned(site) == [first.StudyInstanceUID]


def test_a_study_that_was_erased_before_the_upgrade_is_recognised_too(site):
    site.process(expired := film(SMALL, Modality="CT", PatientID="EXPIRED"))
    replace(site.scheduler, unrouted_life=timedelta(0)).expire()
    site.receive(erased := film(SMALL))
    site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    with site.database.write() as session, Operations.context(MigrationContext.configure(session.connection())):
        for table in (ErasedUid, ReturnedStudy):
            table.__table__.drop(session.connection())
        r0007_upkeep._for_erasures()
    site.receive(expired)
    site.receive(erased)
    assert returned(site) == [erased.StudyInstanceUID]
