"""Whatever stalls shows in `status`, /readyz and the metric that the alerts read, with no error to go by."""

import json
import shutil
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import select

from models.bundle.registry import TASKS
from tests.support.clock import clock_moved
from tests.support.films import again, film, saved
from tests.support.probes import probing, problems_in_metrics, problems_in_status
from worker.db.tables import Instance, Job, Study, now
from worker.errors import SettingsError
from worker.jobs.queue import heartbeats, leases
from worker.processes.clock import follow_clock
from worker.routing.router import Router


def attend(site):
    with site.database.write() as session:
        heartbeats.beat(session, "worker", list(TASKS), 60)


def study_is_never_closed(site):
    site.receive(film())


def study_is_held_open(site):
    site.receive(film())
    with site.database.write() as session:
        session.scalar(select(Study)).quiet_at += timedelta(days=1)


def job_is_never_claimed(site):
    site.receive(film())
    site.tick()


def pulled_job_is_never_claimed(site):
    site.pull(film())
    site.tick()


def job_never_ends(site, lease_seconds=10**5):
    job_is_never_claimed(site)
    with site.database.write() as session:
        leases.claim(session, Job, "chest", 1, lease_seconds)


def lease_is_never_taken_back(site):
    site.pull(film())
    job_never_ends(site, lease_seconds=30)


def result_is_never_sent(site):
    site.receive(film())
    site.work()


def rejection_note_is_never_made(site):
    site.process(first := film())
    site.receive(again(first, PatientID="RIGHT"))
    site.work()
    site.command("jobs", "cancel", next(job["job"] for job in site.jobs() if job["undelivered"]))


@pytest.mark.parametrize(
    ("stall", "minutes", "kind"),
    [
        (study_is_never_closed, 5, "studies"),
        (study_is_held_open, 40, "studies"),
        (job_is_never_claimed, 20, "jobs"),
        (pulled_job_is_never_claimed, 20, "jobs"),
        (job_never_ends, 30, "jobs"),
        (lease_is_never_taken_back, 5, "jobs"),
        (result_is_never_sent, 10, "outbox"),
        (rejection_note_is_never_made, 10, "rejection_notes"),
    ],
)
def test_a_stall_shows_in_every_view_by_its_age(site, stall, minutes, kind):
    stall(site)
    with probing(site) as probe:
        attend(site)
        assert (problems_in_status(site), probe("/readyz"), problems_in_metrics(probe)) == ([], (200, "ready\n"), set())
        with clock_moved(minutes=minutes):
            attend(site)
            (said,) = problems_in_status(site)
            assert (probe("/readyz"), problems_in_metrics(probe)) == ((503, f"{said}\n"), {kind})
            assert probe("/intakez")[0] == 200


def test_work_goes_on_when_the_clock_is_put_back(site):
    with clock_moved(hours=1):
        result_is_never_sent(site)
        job_never_ends(site, lease_seconds=30)
        job_is_never_claimed(site)
        study_is_never_closed(site)
        attend(site)
    follow_clock(site.database, site.settings)
    with clock_moved(seconds=site.settings.worker.lease_seconds + 1):
        site.process()
        with site.database.read() as session:
            assert heartbeats.attended(session) == []
    assert (site.statuses(), len(site.delivered()), site.problems()) == (["done"] * 4, 8, [])


def test_a_steady_clock_shortens_no_wait(make_site):
    site = make_site()
    job_is_never_claimed(site)
    with site.database.write() as session:
        (job,) = leases.claim(session, Job, "chest", 1, 30)
        job.attempts = 20
        job.postpone("the disk is away")
    follow_clock(site.database, site.settings)
    with site.database.read() as session:
        assert session.get_one(Job, job.id).due_at == job.due_at > now()


def test_a_route_whose_bundle_is_deleted_is_reported_alone_and_goes_on(make_site, altered, monkeypatch):
    routes = [
        {"name": "ours", "model": (bundle := altered(mass=0.01))},
        {"name": "skin", "model": "skin", "called_ae": "SKIN"},
    ]
    site = make_site(routes=routes)
    shutil.rmtree(bundle)
    site.restart()
    site.process(film())
    attend(site)
    monkeypatch.setenv("WETREAD_ROUTES", json.dumps(routes))
    (said,) = problems_in_status(site)
    assert (said.startswith("the route 'ours' has lost its bundle"), site.statuses()) == (True, ["done"])
    for command in (["read"], ["routes", "test"]):
        assert site.command(*command, saved(film(), site.folder.root))[0] == 0
    with pytest.raises(SettingsError, match="not a bundle"):
        Router([site.settings.routes[0].model_copy(update={"model": "./misspelt"})], find=site.folder.routed_bundle)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [(lambda order: {"retired": order}, "retired has jobs"), (lambda order: {"chest": {}}, "a study has been open")],
    ids=["unknown task", "damaged"],
)
def test_an_order_that_cannot_be_followed_stops_no_other_study(site, spoil, said):
    site.runner = replace(site.runner, live_models=list(TASKS))
    site.receive(film())
    with site.database.write() as session:
        instance = session.scalar(select(Instance))
        instance.decisions = spoil(instance.decisions["chest"])
    site.process(film())
    assert (len(site.delivered()), site.problems()) == (2, [])
    with clock_moved(minutes=40):
        site.tick()
        attend(site)
        assert said in problems_in_status(site)[0]
