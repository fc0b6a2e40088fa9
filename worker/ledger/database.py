"""Connections, transactions and migration."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from worker.errors import ServiceError, SettingsError
from worker.ledger.tables import Event
from worker.settings import Settings

_WRITE_LOCK = {
    "sqlite": text("BEGIN IMMEDIATE"),
    "postgresql": text(
        # The timeout frees the lock from a process that froze while it held it.
        "SELECT set_config('idle_in_transaction_session_timeout', '60s', true), "
        "pg_advisory_xact_lock(hashtext('wetread'))"
    ),
}


class Ledger:
    def __init__(self, settings: Settings) -> None:
        self.engine = _engine(settings)
        self._turn = threading.Lock()

    @classmethod
    def create(cls, settings: Settings) -> "Ledger":
        """Open the ledger, making or upgrading its tables as needed."""
        ledger = cls(settings)
        if ledger.engine.dialect.name == "sqlite" and not (file := Path(ledger.engine.url.database or "")).exists():
            file.touch(0o600)
        ledger._migrate()
        return ledger

    @classmethod
    def existing(cls, settings: Settings) -> "Ledger":
        """For commands that look: an empty answer from the wrong place would mislead."""
        ledger = cls(settings)
        url = ledger.engine.url
        absent = url.get_backend_name() == "sqlite" and not Path(url.database or "").exists()
        if absent or not inspect(ledger.engine).has_table(Event.__tablename__):
            raise SettingsError(f"there is no ledger at {ledger}: give the --config that the daemon uses")
        ledger._migrate()
        return ledger

    def __str__(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)

    def read(self) -> Session:
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that has the ledger to itself, across threads, processes and machines.

        The audit chain needs its writers in single file anyway, so one lock also settles every other race.
        Keep slow work outside it.
        """
        with self._turn, Session(self.engine, expire_on_commit=False) as session, session.begin():
            session.execute(_WRITE_LOCK[self.engine.dialect.name])
            yield session

    def scrub(self) -> bool:
        """Drop the old versions of rows that the database still holds. False if a reader was in the way."""
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if self.engine.dialect.name == "sqlite":
                return not connection.scalar(text("PRAGMA wal_checkpoint(TRUNCATE)"))
            connection.execute(text("VACUUM ANALYZE studies"))
            return True

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "migrations:")
        with self.engine.connect() as connection:
            connection.detach()  # So that what is set here does not go back into the pool.
            if self.engine.dialect.name == "sqlite":  # It changes a constraint only by building the table anew.
                connection.execute(text("PRAGMA foreign_keys = OFF"))
            connection.execute(_WRITE_LOCK[self.engine.dialect.name])
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise ServiceError(f"the ledger at {self} is from a newer wetread: {error}") from error
            connection.commit()


def _engine(settings: Settings) -> Engine:
    url = URL.create("sqlite", database=str(settings.data_dir.absolute() / "ledger.sqlite"))
    try:
        url = make_url(settings.database_url.get_secret_value()) if settings.database_url else url
    except (ArgumentError, ValueError):
        raise SettingsError("setting database_url: not a valid URL") from None
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 60})
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    return create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args={"connect_timeout": 10})


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # We say BEGIN ourselves.
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
