"""Writers that meet on PostgreSQL. Each test stops one of them inside its transaction, and then lets the other come."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest import mock

import pytest
from sqlalchemy import event, select, text

from tests.support.clock import clock_moved
from tests.support.films import PATIENT_ID, beside, chest, film, rejection_note
from tests.support.servers import wait_for
from worker.admin.retention import RetentionService
from worker.audit import chain, events
from worker.db.coordination import locks
from worker.db.tables import Instance, Job, Study, base
from worker.intake.ingest import Intake
from worker.jobs.queue import heartbeats, leases
from worker.storage import atomic, journal


@pytest.fixture
def cluster(make_site, new_database):
    return make_site(database_url=new_database())


def receive(site, item):
    """As another listener would."""
    return Intake(site.journal, site.in_force, timedelta(0)).keep(site.arrival(item))


def moved(image):
    return film(SOPInstanceUID=image.SOPInstanceUID, SeriesInstanceUID=image.SeriesInstanceUID, PatientID="RIGHT")


def queue(site, *films):
    for item in films:
        site.receive(item)
    site.tick()


def claim(session, count=1):
    return leases.claim(session, Job, "chest", count, 30)


def claimed(site):
    with site.database.write_studies() as session:
        return claim(session)[0]


def has_to_wait(site, running):
    """Whether a call that is `running` comes to wait for a lock, or ends first."""

    def is_waiting():
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        with site.database.read() as session:
            return session.scalar(text(waiting))

    wait_for(lambda: running.done() or is_waiting())
    return not running.done()


def meet(site, first, second):
    """Stop `first` just before it appends to the chain, and run `second`. Returns whether that had to wait."""
    commit, stopped, go_on = locks.commit_in_turn, threading.Event(), threading.Event()

    def stop_once(*arguments):
        if not stopped.is_set():
            stopped.set()
            go_on.wait()
        commit(*arguments)

    with mock.patch.object(locks, "commit_in_turn", stop_once), ThreadPoolExecutor(2) as pool:
        try:
            one = pool.submit(first)
            wait_for(lambda: stopped.is_set() or one.done())
            waited = has_to_wait(site, other := pool.submit(second))
        finally:
            go_on.set()
    one.result(), other.result()
    assert site.problems() == []
    return waited


def rows(site, query):
    with site.database.read() as session:
        return session.scalars(query).all()


def test_other_studies_do_not_wait(cluster):
    assert not meet(cluster, partial(receive, cluster, film()), partial(receive, cluster, film()))


def test_records_of_several_studies_are_appended_one_at_a_time(cluster):
    with ThreadPoolExecutor(2) as pool, cluster.database.read() as session:
        session.execute(text(f"SELECT pg_advisory_xact_lock({locks.CHAIN_KEY})"))
        assert all(has_to_wait(cluster, pool.submit(receive, cluster, film())) for _ in range(2))
    assert (len(cluster.events("received")), cluster.problems()) == (2, [])


def test_the_server_stores_and_hashes_any_text_as_we_do(cluster):
    number = cluster.receive(image := film())
    names = ["'); COMMIT; --", '"\\', "%s %(a)s :b $1", "\0\n\x7f", "Müller 山田 \U0001f600", ""]
    with cluster.database.write_studies(image.StudyInstanceUID) as session:
        for name in names:
            chain.append(session, session.get_one(Study, number), events.ReturnedStudyKept(operator=name))
    assert ([one["operator"] for one in cluster.events()[1:]], cluster.problems()) == (names, [])


def test_an_arrival_is_on_disk_when_its_sender_hears_success(cluster):
    """That holds for a user who only owns the database, and if the server's default is not to wait."""
    url, commit, written = cluster.database.engine.url, locks.commit_in_turn, []
    cluster.tamper(
        f"CREATE ROLE {url.database} LOGIN",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {url.database}",
        f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {url.database}",
        f"ALTER DATABASE {url.database} SET synchronous_commit = off",
    )
    cluster.restart(database_url=url.set(username=url.database).render_as_string(False))

    def commit_and_look(connection, statements):
        before = connection.scalar(text("SELECT pg_current_wal_insert_lsn()"))
        commit(connection, statements)
        written.append(connection.scalar(text(f"SELECT pg_current_wal_flush_lsn() > '{before}'")))

    with mock.patch.object(locks, "commit_in_turn", commit_and_look):
        cluster.receive(film())
    assert written == [True]


def test_two_images_of_one_study_make_one_study(cluster):
    first = film()
    assert meet(cluster, partial(receive, cluster, first), partial(receive, cluster, beside(first, chest(1.1))))
    assert len(rows(cluster, select(Study))) == 1


def test_an_image_and_its_correction_into_another_study_leave_one_version(cluster):
    wrong = film()
    right = moved(wrong)
    assert meet(cluster, partial(receive, cluster, wrong), partial(receive, cluster, right))
    assert rows(cluster, select(Study.patient_id).join(Instance).where(Instance.current)) == ["RIGHT"]


@pytest.mark.parametrize("correct", [moved, rejection_note])
def test_a_result_that_is_being_committed_is_withdrawn_by_a_correction(cluster, correct):
    queue(cluster, wrong := film())
    attempt = partial(cluster.runner.attempt_job, claimed(cluster))
    assert meet(cluster, attempt, partial(receive, cluster, correct(wrong)))
    assert (cluster.jobs()[0]["withdrawn"], cluster.jobs()[0]["undelivered"]) == (True, 0)


def test_a_result_is_not_sent_while_it_is_being_withdrawn(cluster):
    cluster.receive(image := film())
    cluster.work()
    assert meet(cluster, partial(receive, cluster, rejection_note(image)), cluster.deliver)
    assert list(cluster.folder.results.iterdir()) == []


def test_an_erasure_finds_a_result_that_is_being_committed(cluster):
    queue(cluster, film())
    erase = partial(cluster.service(RetentionService).erase_patient, PATIENT_ID, None, dry_run=False)
    assert meet(cluster, partial(cluster.runner.attempt_job, claimed(cluster)), erase)
    cluster.journal.sweep()
    assert [*cluster.folder.root.rglob("*.dcm"), *cluster.folder.root.glob("documents/*/*")] == []


def test_two_listeners_close_a_study_once(cluster, caplog):
    cluster.receive(film())
    assert meet(cluster, cluster.scheduler.tick, cluster.scheduler.tick)
    assert (cluster.statuses(), rows(cluster, select(Study.quiet_at))) == (["queued"], [None])
    assert "cannot be scheduled" not in caplog.text


def test_a_job_that_is_claimed_while_its_study_changes_commits_nothing(cluster):
    queue(cluster, first := film())
    with ThreadPoolExecutor(1) as pool, cluster.runner.database.write_studies() as session:
        (job,) = claim(session)
        assert has_to_wait(cluster, pool.submit(cluster.receive, beside(first, chest(1.1))))
    assert rows(cluster, select(Job.lease)) == [None]
    cluster.runner.attempt_job(job)
    assert (cluster.statuses(), cluster.events("result")) == (["superseded"], [])


def test_a_claim_skips_what_another_is_taking(cluster):
    queue(cluster, film(), film())
    with cluster.database.write_studies() as one, cluster.runner.database.write_studies() as other:
        assert [[job.id for job in claim(session)] for session in (one, other)] == [[1], [2]]


def test_signs_of_life_do_not_wait_for_the_site_s_lock(cluster):
    queue(cluster, film())
    job = claimed(cluster)
    cluster.pass_time()
    with cluster.runner.database.write():
        cluster.runner._renew([job])
        with cluster.runner.database.write_unlocked() as session:
            heartbeats.beat(session, "worker", ["chest"], 60)
    cluster.tick()
    assert cluster.statuses() == ["running"]


def test_a_machine_whose_clock_is_wrong_claims_by_the_database_s(cluster, monkeypatch):
    queue(cluster, film())
    monkeypatch.setattr(base, "_behind", 0.0)
    monkeypatch.setattr(locks, "time", mock.Mock(time=lambda: time.time() - 3600))
    with clock_moved(hours=-1):
        job = claimed(cluster)
    assert abs(job.due_at - datetime.now(UTC)) < timedelta(minutes=10)


def test_a_transaction_cannot_record_anything_of_a_study_that_it_has_not_locked(make_site):
    site = make_site()
    number = site.receive(film())
    with pytest.raises(locks.NotLockedError), site.database.write_studies("1.2.3") as session:
        chain.append(session, session.get_one(Study, number), events.ReturnedStudyKept(operator="tester"))


def test_no_file_is_synced_inside_a_transaction(make_site, monkeypatch):
    site, open_now, seen = make_site(), set(), []
    for database in (site.database, site.runner.database):
        event.listen(database.engine, "begin", open_now.add)
        for end in ("commit", "rollback"):
            event.listen(database.engine, end, open_now.discard)
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(len(open_now)))
    site.process(image := film())
    site.process(rejection_note(image))
    assert (set(seen), len(site.delivered("KO"))) == ({0}, 1)


@contextmanager
def swept_before_the_transaction(site, image):
    """A note that was left behind names the image's file, and a sweep comes just after that file is in place."""
    move, arrival = atomic.move, site.arrival(image)
    site.journal.discard(journal.Files([arrival.sha256]))
    with mock.patch.object(atomic, "move", lambda *paths: (move(*paths), site.journal.sweep())):
        yield arrival


def test_a_sweep_spares_a_file_that_is_being_added(make_site):
    site = make_site()
    with swept_before_the_transaction(site, film()) as arrival:
        site.intake.keep(arrival)
    site.journal.sweep()
    assert (len(list(site.folder.inputs())), list(site.folder.pending.iterdir()), site.problems()) == (1, [], [])


def test_an_object_is_refused_if_a_sweep_has_deleted_its_file(make_site, monkeypatch):
    site = make_site()
    monkeypatch.setattr(journal.fcntl, "flock", lambda *_: None)
    with swept_before_the_transaction(site, film()) as arrival, pytest.raises(FileNotFoundError):
        site.intake.keep(arrival)
    assert rows(site, select(Instance)) == []
