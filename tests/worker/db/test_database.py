"""Migrations, expiry, and files whose transaction did not commit."""

import errno
import fcntl
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydantic import SecretStr

from tests.support.commands import wetread
from tests.support.films import again, beside, film
from tests.support.probes import probing
from tests.support.servers import wait_for
from worker.admin.preflight import checks
from worker.db import database
from worker.db.database import Database
from worker.db.tables import Base
from worker.errors import SettingsError, UnavailableError
from worker.intake.ingest import Intake
from worker.jobs import results
from worker.processes import broker
from worker.settings import Settings
from worker.storage import atomic
from worker.storage.journal import Journal
from worker.storage.opening import open_database, prepare_database


def test_the_migrations_build_the_tables_that_the_code_expects(site):
    with site.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_database_from_a_newer_release_is_refused(site):
    site.tamper("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(UnavailableError, match="newer wetread"):
        prepare_database(site.settings)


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


def test_uploads_of_a_dead_listener_are_removed_and_those_of_a_live_one_are_not(make_site, monkeypatch):
    def flock_as_on_nfs(file, operation, flock=fcntl.flock):
        """Another machine sees no lock on a folder."""
        if stat.S_ISREG(os.fstat(file if isinstance(file, int) else file.fileno()).st_mode):
            flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", flock_as_on_nfs)
    folder = make_site().folder
    (dead := folder.root / "incoming" / "dead").mkdir(parents=True)
    (dead / "partial").touch()
    with folder.incoming() as first, folder.incoming() as second:
        assert set(dead.parent.iterdir()) == {first, second}
    assert list(dead.parent.iterdir()) == []


def stored(site):
    return {
        path
        for name in ("spool", "reports", "documents", "pending")
        for path in site.folder.root.glob(f"{name}/**/*")
        if path.is_file()
    }


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", ["receiving", "concluding"])
def test_the_files_of_a_transaction_that_died_are_swept_away_and_no_others(site, monkeypatch, step):
    site.process(kept := film())
    before, move = stored(site), atomic.move

    def move_and_die(source, target):
        move(source, target)
        raise Killed

    def die(*_):
        raise Killed

    if step == "receiving":
        monkeypatch.setattr(atomic, "move", move_and_die)
        for item in (kept, film()):
            with pytest.raises(Killed):
                site.receive(item)
    else:
        site.receive(film())
        before = stored(site)
        monkeypatch.setattr(results, "add", die)
        with pytest.raises(Killed):
            site.work()
    assert len(stored(site) - before) == {"receiving": 3, "concluding": 4}[step]
    site.journal.sweep()
    assert (stored(site), site.problems()) == (before, [])


def test_the_wrong_database_costs_no_file(make_site):
    site = make_site()
    site.process(film())
    before = stored(site)
    Journal(make_site().database, site.folder).sweep()
    assert stored(site) == before != set()


@pytest.mark.parametrize("names_its_database", [True, False])
def test_a_data_folder_is_refused_beside_any_database_but_its_own(site, make_site, tmp_path, names_its_database):
    other = make_site()
    for one in (site, other):
        one.receive(film())
    if not names_its_database:
        site.folder.database_id.unlink()
    wrong = [
        {"database_url": SecretStr(f"sqlite:///{other.folder.root}/ledger.sqlite")},
        {"database_url": SecretStr(f"sqlite:///{tmp_path}/new.sqlite")},
        {
            "database_url": SecretStr(site.database.engine.url.render_as_string(False)),
            "data_dir": tmp_path / "unmounted",
        },
    ]
    for change in wrong:
        with pytest.raises(SettingsError, match="does not belong"):
            prepare_database(site.settings.model_copy(update=change))
    site.restart()
    with pytest.raises(SettingsError, match="does not belong"):
        open_database(site.settings.model_copy(update=wrong[0]))
    assert not (tmp_path / "new.sqlite").exists()


def test_only_the_daemon_or_migrate_upgrades_a_database(database_url, tmp_path, monkeypatch):
    settings, config = Settings(data_dir=tmp_path, database_url=database_url, routes=[]), database._alembic_config()
    with Database(settings).engine.begin() as config.attributes["connection"]:
        command.upgrade(config, "0002")
    for name, value in (("WETREAD_DATA_DIR", tmp_path), ("WETREAD_DATABASE_URL", database_url or "")):
        monkeypatch.setenv(name, str(value))
    with pytest.raises(UnavailableError, match="wetread migrate"):
        dict(checks(settings, broker.check))["database"]()
    assert "wetread migrate" in wetread("jobs").stderr
    assert Database(settings).revision() == "0002"
    assert (wetread("migrate").returncode, open_database(settings).revision() > "0002") == (0, True)


def test_the_probe_and_check_try_a_real_write(make_site, monkeypatch):
    site = make_site()
    with probing(site) as probe:
        assert probe("/readyz")[0] == 200
        monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=OSError(errno.EDQUOT, "Disk quota exceeded")))
        assert [probe(path)[0] for path in ("/readyz", "/intakez")] == [503, 503]
    with pytest.raises(OSError, match="quota"):
        dict(checks(site.settings, broker.check))["data folder"]()


def test_a_file_that_a_killed_writer_began_is_finished_by_the_next(tmp_path):
    (tmp_path / ".a.dcm.partial").write_bytes(b"who")
    atomic.write(tmp_path / "a.dcm", b"whole")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.dcm": b"whole"}


@pytest.mark.parametrize("commits", [True, False])
def test_objects_that_share_a_commit_hear_success_only_if_it_succeeds(site, monkeypatch, commits):
    first = film()
    arrivals, sizes = [site.arrival(one) for one in (first, first, beside(first), film())], []
    keep_all = Intake._keep_all
    monkeypatch.setattr(Intake, "_keep_all", lambda self, group: sizes.append(len(group)) or keep_all(self, group))
    if not commits:
        monkeypatch.setattr(atomic, "move", mock.Mock(side_effect=[None, None, None, OSError("the disk is full")]))
    with ThreadPoolExecutor(4) as pool:
        with site.intake._turn:
            answers = [pool.submit(site.intake.keep, arrival) for arrival in arrivals]
            wait_for(lambda: len(site.intake._waiting) == 4)
        assert [answer.exception() is None for answer in answers] == [commits] * 4
    site.work()
    assert (sizes, len(site.events("received")), site.statuses()) == ([4], 4 * commits, ["done"] * 2 * commits)
    assert site.problems() == []
