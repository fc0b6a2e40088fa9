"""Migrations, expiry, and files whose transaction did not commit."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.films import again, beside, film
from tests.support.servers import wait_for
from worker import durable
from worker.custody import Custody
from worker.errors import ServiceError
from worker.intake import Intake
from worker.ledger import results
from worker.ledger.database import Ledger
from worker.ledger.tables import Base


def test_the_migrations_build_the_tables_that_the_code_expects(site):
    with site.ledger.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_ledger_from_a_newer_release_is_refused(site):
    site.tamper("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ServiceError, match="newer wetread"):
        Ledger.create(site.settings)


def test_only_objects_that_no_route_took_expire(site):
    site.process(read := film(), film(Modality="CT"))
    site.process(again(read, Modality="OT"))
    site.scheduler.expire()
    assert len(list(site.folder.root.glob("spool/*/*"))) == 3
    replace(site.scheduler, unrouted_life=timedelta(0)).expire()
    (expired,) = site.events("expired")
    assert expired["inputs"] == [site.events("received")[1]["sha256"]]
    assert len(list(site.folder.root.glob("spool/*/*"))) == 2
    assert site.problems() == []


def test_uploads_of_a_dead_listener_are_removed_and_those_of_a_live_one_are_not(make_site):
    folder = make_site().folder
    (dead := folder.root / "incoming" / "dead").mkdir(parents=True)
    (dead / "partial").touch()
    with folder.incoming() as first, folder.incoming() as second:
        assert set(dead.parent.iterdir()) == {first, second}
    assert list(dead.parent.iterdir()) == []


def stored(site):
    return {
        path
        for name in ("spool", "reports", "pending")
        for path in site.folder.root.glob(f"{name}/**/*")
        if path.is_file()
    }


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", ["receiving", "concluding"])
def test_the_files_of_a_transaction_that_died_are_swept_away_and_no_others(site, monkeypatch, step):
    site.process(kept := film())
    before, move = stored(site), durable.move

    def move_and_die(source, target):
        move(source, target)
        raise Killed

    def die(*_):
        raise Killed

    if step == "receiving":
        monkeypatch.setattr(durable, "move", move_and_die)
        for item in (kept, film()):
            with pytest.raises(Killed):
                site.receive(item)
    else:
        site.receive(film())
        before = stored(site)
        monkeypatch.setattr(results, "add", die)
        with pytest.raises(Killed):
            site.work()
    assert len(stored(site) - before) == 3
    site.custody.sweep()
    assert (stored(site), site.problems()) == (before, [])


def test_the_wrong_database_costs_no_file(make_site):
    site = make_site()
    site.process(film())
    before = stored(site)
    Custody(make_site().ledger, site.folder).sweep()
    assert stored(site) == before != set()


def test_a_file_that_a_killed_writer_began_is_finished_by_the_next(tmp_path):
    (tmp_path / ".a.dcm.partial").write_bytes(b"who")
    durable.write(tmp_path / "a.dcm", b"whole")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.dcm": b"whole"}


@pytest.mark.parametrize("commits", [True, False])
def test_objects_that_share_a_commit_hear_success_only_if_it_succeeds(site, monkeypatch, commits):
    first = film()
    arrivals, sizes = [site.arrival(one) for one in (first, first, beside(first), film())], []
    keep_all = Intake._keep_all
    monkeypatch.setattr(Intake, "_keep_all", lambda self, group: sizes.append(len(group)) or keep_all(self, group))
    if not commits:
        monkeypatch.setattr(durable, "move", mock.Mock(side_effect=[None, None, None, OSError("the disk is full")]))
    with ThreadPoolExecutor(4) as pool:
        with site.intake._turn:
            answers = [pool.submit(site.intake.keep, arrival) for arrival in arrivals]
            wait_for(lambda: len(site.intake._waiting) == 4)
        assert [answer.exception() is None for answer in answers] == [commits] * 4
    site.work()
    assert (sizes, len(site.events("received")), site.statuses()) == ([4], 4 * commits, ["done"] * 2 * commits)
    assert site.problems() == []
