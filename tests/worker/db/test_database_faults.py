"""A database that falls silent, is locked, has other defaults, or stands behind PgBouncer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import make_url, text
from sqlalchemy.exc import OperationalError

from dicom_node.net.storage_scp import Listener, ListenerConfig
from tests.support.films import film, saved
from tests.support.probes import probing
from tests.support.relay import Relay
from tests.support.servers import HOST, PgBouncer, storescu
from worker.audit import chain, events
from worker.db import database, postgresql
from worker.db.database import Database


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 2)
    monkeypatch.setattr(postgresql, "_CONNECT_SECONDS", 2)
    monkeypatch.setattr(postgresql, "_GRACE_SECONDS", 0)


def write_side_by_side(site):
    def write(_):
        with closing(Database(site.settings, 120)) as database:
            for _ in range(20):
                with database.write() as session:
                    chain.append(session, None, events.DestinationsDropped(destinations=["test"], operator="tester"))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert (len(site.events("dropped")), site.problems()) == (60, [])


@pytest.mark.usefixtures("impatient")
def test_a_silent_database_gets_a_sender_refused_and_fails_the_probe(make_site, new_database, tmp_path):
    url = make_url(new_database())
    with Relay(url.port) as relay:
        site = make_site(database_url=url.set(port=relay.port).render_as_string(hide_password=False))
        with site.folder.incoming() as incoming, probing(site) as probe:
            listener = Listener(ListenerConfig(HOST, 0, ["WETREAD"], [], 4, 60, 2**30, 0), incoming, site.intake.keep)
            relay.stall_after, image = 0, saved(film(), tmp_path)
            assert "OutOfResources" in storescu(listener.port, image, options=["-v"]).stderr
            assert probe("/readyz")[0] == 503
            relay.stall_after = None
            assert (storescu(listener.port, image).returncode, probe("/readyz")[0]) == (0, 200)
            listener.drain(1)
        assert len(site.events("received")) == 1


def test_a_lock_that_is_never_given_up_ends_the_wait_with_an_error(site):
    with closing(Database(site.settings, 0.2)) as database:
        with site.database.write(), pytest.raises(OperationalError, match="lock"), database.write():
            pass
        with database.write(), pytest.raises(OperationalError, match="earlier transaction"), database.write():
            pass


def test_the_defaults_of_the_server_do_not_count(make_site, new_database):
    site = make_site(database_url=new_database())
    with site.database.write() as session:
        for default in ("default_transaction_isolation = 'repeatable read'", "synchronous_commit = off"):
            session.execute(text(f"ALTER DATABASE {site.database.engine.url.database} SET {default}"))
    site.restart()
    write_side_by_side(site)
    with site.database.write() as session:
        assert session.scalar(text("SHOW synchronous_commit")) == "on"


def test_it_works_through_pgbouncer(make_site, new_database, tmp_path):
    with PgBouncer(tmp_path, new_database()) as bouncer:
        site = make_site(database_url=bouncer.url)
        write_side_by_side(site)
        site.process(film())
        assert site.command("erase", "--patient-id", film().PatientID, "--yes")[0] == 0
        assert (site.statuses(), site.problems()) == (["done"], [])
