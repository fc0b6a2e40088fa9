"""Migrations, the audit chain and expiry."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from tests.support.films import BIRTH_DATE, NAME, PATIENT_ID, again, film
from worker.errors import ServiceError
from worker.ledger import audit
from worker.ledger.database import Ledger
from worker.ledger.tables import Base, Event


def tamper(site, statement):
    """As someone who owns the database could."""
    with site.ledger.write() as session:
        if site.ledger.engine.dialect.name == "sqlite":
            for verb in ("update", "delete"):
                session.execute(text(f"DROP TRIGGER audit_no_{verb}"))
        else:
            session.execute(text("DROP TRIGGER audit_append_only ON audit_events"))
        statement(session) if callable(statement) else session.execute(text(statement))


def test_the_migrations_build_the_tables_that_the_code_expects(site):
    with site.ledger.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_ledger_from_a_newer_release_is_refused(site):
    tamper(site, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ServiceError, match="newer wetread"):
        Ledger.create(site.settings)


def test_a_result_is_linked_to_all_that_it_rests_on_and_to_no_patient(site, reader):
    site.process(first := film())
    site.process(again(first, PatientID="OTHER-ID"))
    received, queued, result, *delivered = site.events()[:5]
    assert [received["sha256"]] == queued["inputs"] == [image["sha256"] for image in result["images"]]
    assert result["bundle"]["sha256"] == queued["bundle"] == reader.bundle.digest
    assert result["images"][0]["scores"] == {item["label"]: item["score"] for item in site.jobs()[0]["findings"]}
    assert [item["sha256"] for item in result["documents"]] == [event["sha256"] for event in delivered]
    assert (result["route"], result["precision"], result["images"][0]["window"]) == ("chest", "float32", "full range")
    assert site.problems() == []
    for secret in (NAME.partition("^")[0], PATIENT_ID, "OTHER-ID", BIRTH_DATE):
        assert secret not in json.dumps(site.events())


def test_writers_that_race_do_not_fork_the_chain(site):
    def append(_):
        ledger = Ledger(site.settings)
        for _ in range(10):
            with ledger.write() as session:
                audit.record(session, "test", None)
        ledger.engine.dispose()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, range(6)))
    assert (len(site.events()), site.problems()) == (60, [])


@pytest.mark.parametrize("statement", ["UPDATE audit_events SET kind = 'x'", "DELETE FROM audit_events"])
def test_the_database_refuses_to_change_the_chain(site, statement):
    site.receive(film())
    with pytest.raises(DBAPIError, match="append-only"), site.ledger.write() as session:
        session.execute(text(statement))


def rehash(session):
    event = session.get(Event, 2)
    event.body = "{}"
    event.hash = audit.hash_of(event)


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE audit_events SET body = '{}' WHERE id = 2", "record 2 has been changed"),
        ("UPDATE audit_events SET at = '1999' WHERE id = 1", "record 1 has been changed"),
        ("DELETE FROM audit_events WHERE id = 2", "record 2 is missing: the next is 3"),
        (rehash, "record 3 does not follow from the one before"),
    ],
)
def test_verify_names_a_changed_record(site, statement, problem):
    for _ in range(3):
        site.receive(film())
    tamper(site, statement)
    assert site.problems() == [problem]


@pytest.mark.parametrize("pattern", ["spool/*/*", "reports/*/*", "bundles/*/*.json", "bundles/*/*.safetensors"])
def test_verify_names_a_changed_or_missing_file(make_site, pattern):
    site = make_site(routes=[{"name": "one bundle", "model": "chest"}])
    site.process(film())
    path = next(site.folder.root.glob(pattern))
    for damage in (lambda: path.write_bytes(path.read_bytes() + b" "), path.unlink):
        damage()
        (problem,) = site.problems()
        assert str(path) in problem


def test_only_objects_that_no_route_took_expire(site):
    site.process(read := film(), film(Modality="CT"))
    site.process(again(read, Modality="OT"))
    site.scheduler.expire()
    assert len(list(site.folder.root.glob("spool/*/*"))) == 3
    replace(site.scheduler, unrouted_life=timedelta(0)).expire()
    (expired,) = site.events("expired")
    assert expired["sha256"] == site.events("received")[1]["sha256"]
    assert len(list(site.folder.root.glob("spool/*/*"))) == 2
    assert site.problems() == []


def test_uploads_of_a_dead_listener_are_removed_and_those_of_a_live_one_are_not(make_site):
    folder = make_site().folder
    (dead := folder.root / "incoming" / "dead").mkdir(parents=True)
    (dead / "partial").touch()
    with folder.incoming() as first, folder.incoming() as second:
        assert set(dead.parent.iterdir()) == {first, second}
    assert list(dead.parent.iterdir()) == []
