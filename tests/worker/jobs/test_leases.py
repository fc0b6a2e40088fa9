"""Leases, retries and parking."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import numpy as np
import pytest
from sqlalchemy.exc import OperationalError

from tests.support.films import NAME, beside, chest, film
from tests.support.reports import text_of
from tests.support.servers import wait_for
from tests.support.slides import micrograph
from worker.db.coordination import locks
from worker.db.database import Database
from worker.db.states import JobStatus
from worker.db.tables import Job
from worker.inference import pipeline
from worker.inference.readers import study
from worker.jobs import execute
from worker.jobs.queue import leases, transitions
from worker.processes.workers.lapsed import LeaseWatch
from worker.routing.rules import Route

OUTAGE = OperationalError(None, None, OSError())


def claim(database, batch_size=4):
    with database.write() as session:
        return leases.claim(session, Job, "chest", batch_size, 30)


def queue(site, *films):
    for item in films:
        site.receive(item)
    site.tick()


def die(site):
    site.pass_time()
    site.tick()


def test_workers_that_race_never_share_a_job(site):
    queue(site, *(film() for _ in range(12)))
    databases = [Database(site.settings) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        batches = list(pool.map(lambda database: claim(database, 2), databases))
    for database in databases:
        database.engine.dispose()
    assert sorted(job.id for batch in batches for job in batch) == list(range(1, 13))


def test_urgent_jobs_come_first(make_site):
    urgent = Route(name="urgent", model="chest", tags={"StationName": "ER*"}, priority=0)
    site = make_site(routes=[urgent, Route(name="rest", model="chest")])
    queue(site, film(), film(StationName="ER 2"))
    assert [job.route for job in claim(site.database)] == ["urgent", "rest"]


def test_the_most_urgent_model_comes_first(make_site):
    site = make_site(
        routes=[
            Route(name="s", model="skin", called_ae="SKIN", priority=1),
            Route(name="c", model="chest", called_ae="WETREAD"),
        ]
    )
    site.receive(film())
    site.receive(film(), called_ae="SKIN")
    site.tick()
    site.runner.run_next()
    assert site.statuses() == ["queued", "declined"]


@pytest.mark.parametrize("died", [False, True])
def test_a_film_is_read_while_a_slide_is_unless_that_has_seen_its_worker_die(make_site, monkeypatch, died):
    site, seen = make_site(), []

    def long_slide(*_):
        queue(site, film())
        if not died:
            wait_for(lambda: site.statuses()[1] == "done", seconds=60)
        with site.database.read() as session:
            seen.append((site.statuses(), session.get(Job, 1).alone))
        return {}

    monkeypatch.setattr(study, "read_slides", long_slide)
    queue(site, micrograph(np.zeros((224, 224, 3), np.uint8)))
    if died:
        with site.database.write() as session:
            leases.claim(session, Job, "colon", 1, 30)
        die(site)
    site.runner.run_next()
    assert seen == [(["running", "queued" if died else "done"], died)]


def test_a_renewed_lease_holds(site):
    queue(site, film())
    batch = claim(site.database)
    site.pass_time()
    site.runner._renew(batch)
    site.tick()
    assert site.statuses() == ["running"]


def test_a_worker_that_wakes_after_its_lease_commits_nothing(site):
    queue(site, film())
    (stale,) = claim(site.database)
    die(site)
    (fresh,) = claim(site.database)
    site.runner.attempt_job(stale)
    assert (site.statuses(), site.events("result")) == (["running"], [])
    site.runner.attempt_job(fresh)
    assert (site.statuses(), len(site.events("result"))) == (["done"], 1)
    site.journal.sweep()
    assert len(list(site.folder.root.glob("reports/*/*"))) == 2


def test_a_job_for_a_study_that_has_changed_commits_nothing(site):
    queue(site, first := film())
    (running,) = claim(site.database)
    site.receive(beside(first, chest(1.1)))
    site.runner.attempt_job(running)
    site.work()
    assert site.statuses() == ["superseded", "done"]
    assert len(site.events("result")) == 1


def test_three_deaths_alone_park_a_job_and_its_batch_succeeds(site):
    queue(site, killer := film(), film())
    assert len(claim(site.database)) == 2
    for _ in range(3):
        die(site)
        assert [job.id for job in claim(site.database)] == [1]
    die(site)
    site.process()
    assert site.statuses() == ["failed", "done"]
    assert "NOT READ (failed): parked after 3 tries" in text_of(site.delivered()[0])
    site.process(killer)
    assert site.statuses() == ["failed", "done", "done"]


def test_a_parked_job_names_what_killed_it_and_no_later_cause(make_site):
    site = make_site()
    queue(site, film())
    for _ in range(3):
        claim(site.database)
        die(site)
    (path,) = site.folder.inputs()
    away = path.rename(path.with_suffix(".away"))
    site.work()
    assert "is missing" in site.jobs()[0]["reason"]
    away.rename(path)
    site.pass_time()
    site.work()
    assert site.jobs()[0]["reason"] == f"parked after 3 tries: {leases.LAPSED}"


@pytest.mark.parametrize("lapses", [True, False])
def test_an_outage_of_the_database_is_no_death(make_site, monkeypatch, lapses):
    site, commit = make_site(), execute.commit

    def commit_in_an_outage(*arguments):
        if lapses:
            die(site)
        with mock.patch.object(locks, "begin", side_effect=OUTAGE):
            commit(*arguments)

    queue(site, film())
    monkeypatch.setattr(execute, "commit", commit_in_an_outage)
    monkeypatch.setattr(
        transitions, "postpone", mock.Mock(wraps=transitions.postpone, side_effect=[OUTAGE, mock.DEFAULT])
    )
    with suppress(OperationalError):
        site.runner.run_next()
    wait_for(lambda: site.events("postponed"))
    with site.database.read() as session:
        job = session.get_one(Job, 1)
    assert (job.status, job.deaths, "the database could not be reached" in job.reason) == ("queued", 0, True)


def test_after_an_outage_a_worker_gets_time_to_renew_its_lease(make_site):
    site = make_site()
    queue(site, film())
    claim(site.database)
    site.pass_time()
    watch = LeaseWatch(site.database, 10**6)
    with mock.patch.object(site.database, "read", side_effect=OUTAGE), pytest.raises(OperationalError):
        watch.step()
    watch.step(), watch.step()
    assert site.statuses() == ["running"]
    LeaseWatch(site.database, 10**6).step()
    assert site.statuses() == ["queued"]


@pytest.mark.parametrize("died", [False, True])
def test_a_job_joins_one_that_is_running_unless_that_has_seen_its_worker_die(site, died):
    seen = []

    def attempt(job):
        if job.id == 1:
            queue(site, film())
            if not died:
                wait_for(lambda: site.statuses()[1] == "done")
            with site.database.read() as session:
                seen.append((site.statuses(), session.get(Job, 1).alone))
        site.runner.attempt_job(job)

    queue(site, film())
    if died:
        claim(site.database)
        die(site)
    with ThreadPoolExecutor(2) as pool:
        replace(site.runner, attempt_job=attempt, pool=pool, jobs_at_once=2, feed_seconds=10**6).run_next()
    assert seen == [(["running", "queued" if died else "done"], died)]
    assert site.statuses() == ["done", "queued" if died else "done"]


def test_an_unforeseen_error_fails_its_job_without_quoting_the_patient(site, monkeypatch, caplog):
    def explode(reader, header, path, alone):
        raise ValueError(header.text("PatientName"))

    monkeypatch.setattr(study, "read_still", explode)
    site.process(film())
    (job,) = site.jobs()
    assert (job["status"], job["attempts"]) == ("failed", 4)
    assert "ValueError" in job["reason"]
    assert NAME not in f"{job}{site.events()}{caplog.text}"


def test_a_damaged_spool_file_is_never_read_and_the_job_waits(site):
    queue(site, image := film())
    (path,) = site.folder.root.glob("spool/*/*")
    path.write_bytes(path.read_bytes().replace(b"PID-77413", b"PID-00000"))
    for _ in range(5):
        site.pass_time()
        site.work()
    (job,) = site.jobs()
    assert job["status"] == "queued"
    assert "has changed" in job["reason"]
    site.pass_time()
    site.process(image)
    assert site.statuses() == ["done"]


def test_an_idle_worker_sleeps_until_a_job_of_its_own_is_due(site):
    queue(site, film())
    with site.database.write() as session:
        session.get_one(Job, 1).due_at += timedelta(days=1)
    assert timedelta(hours=23) < site.runner.step() <= timedelta(days=1)
    assert replace(site.runner, live_models=["skin"]).step() is None


def test_a_finished_job_cannot_move():
    with pytest.raises(ValueError, match="cannot go from done to queued"):
        Job(status=JobStatus.DONE).move(JobStatus.QUEUED)


@pytest.mark.parametrize("urgent_films", [1, 5])
def test_an_urgent_study_does_not_wait_for_one_of_many_films(make_site, database_url, monkeypatch, urgent_films):
    routes = [{"name": "urgent", "model": "chest", "priority": 0, "called_ae": "ER"}, {"name": "all", "model": "chest"}]
    site, read = make_site(database_url=database_url, routes=routes), pipeline.read_images

    def receive(count, title):
        site.receive(first := film(), title)
        for number in range(1, count):
            site.receive(beside(first, chest(1 + number / 50)), title)
        site.tick()

    def read_once_the_urgent_study_is_done(reader, images):
        if len(site.jobs()) == 1:
            receive(urgent_films, "ER")
            wait_for(lambda: site.statuses() == ["running", "done"], seconds=60)
        return read(reader, images)

    monkeypatch.setattr(pipeline, "read_images", read_once_the_urgent_study_is_done)
    receive(5, "WETREAD")
    site.work()
    assert [event["job"] for event in site.events("result")] == [2, 1]
