"""`wetread status`, and the port of the health checks."""

import json
import socket
from datetime import timedelta

import pytest

from tests.support.clock import clock_moved
from tests.support.films import NAME, corrupt, film
from tests.support.servers import HOST, free_port
from worker.db.tables import Job, now
from worker.errors import UnavailableError
from worker.intake.reloading.following import Follower
from worker.intake.reloading.in_force import InForce
from worker.intake.reloading.processes import Role
from worker.jobs.queue import heartbeats
from worker.monitoring.activity import Activity
from worker.monitoring.http.endpoints import watching
from worker.monitoring.status import StatusService
from worker.settings.sections import MonitorSettings


def test_status_shows_what_waits_and_what_needs_attention(make_site, database_url):
    site = make_site(
        database_url=database_url, destinations=[{"name": "pacs", "ae_title": "P", "host": HOST, "port": free_port()}]
    )
    site.process(corrupt())
    between = now()
    site.process(film())
    site.receive(film())
    site.scheduler.tick()
    with site.database.write() as session:
        heartbeats.beat(session, "one", ["chest", "chest-report", "capsule", "colon"], 60)
        session.get_one(Job, 3).created_at -= timedelta(hours=1)
        heartbeats.beat(session, "dead", ["skin"], -1)
        assert Activity.since(session, between).results == {("chest", "done"): 1}
        assert Activity.since(session, now() + timedelta(1)).records == {}
    status, said = site.command("status", "--json")
    report = json.loads(said)
    assert (status, report["problems"][0]) == (1, "skin has a route but no live worker")
    assert report["problems"][1] == "a chest job has waited for 60 minutes"
    assert report["problems"][2].startswith("pacs: 3 object(s) waiting and 0 parked: P at")
    assert (report["models"]["chest"]["queued"], report["results"]) == (1, {"chest": {"done": 1, "failed": 1}})
    assert set(report["mean_seconds"]["chest"]) == {"queued", "open", "decode", "model", "write"}
    assert NAME not in said + site.command("status")[1]


def test_status_reports_a_dead_listener_while_nothing_waits(make_site):
    site = make_site(routes=[])

    def kinds():
        return [problem.kind for problem in site.service(StatusService).report(timedelta(hours=1)).problems]

    Follower(site.in_force, site.database, Role.LISTENER).step()
    assert kinds() == []
    with clock_moved(minutes=1):
        assert kinds() == ["no_listener"]


def test_a_taken_port_stops_the_daemon_only_if_the_settings_name_it(make_site, caplog):
    site = make_site()
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        default, named = MonitorSettings.model_construct(set(), port=port), MonitorSettings(port=port)
        with watching(InForce(site.settings.model_copy(update={"monitor": default})), site.database):
            assert "cannot serve health and metrics" in caplog.text
        with (
            pytest.raises(UnavailableError),
            watching(InForce(site.settings.model_copy(update={"monitor": named})), site.database),
        ):
            pass
