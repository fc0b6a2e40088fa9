"""The connection to the database, its transactions, and the migration of its tables."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.orm import Session

from worker.errors import SettingsError, UnavailableError
from worker.settings import Settings

WAIT_SECONDS = 10.0
"""How long the daemon waits for a lock or an answer. A sender must hear a refusal before it gives up itself."""

_POSTGRESQL_WRITE_LOCK = text(
    "SELECT set_config('lock_timeout', :lock_timeout, true), "
    # This frees the lock from a process that froze, or lost its network, while it held it.
    "set_config('idle_in_transaction_session_timeout', '30s', true), "
    # A sender hears success only for what is on disk, whatever the server's default is.
    "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true), "
    "pg_advisory_xact_lock(hashtext('wetread'))"
)


class Database:
    """SQLite or PostgreSQL. No wait for it lasts much longer than `wait_seconds`: then OperationalError is raised."""

    def __init__(self, settings: Settings, wait_seconds: float | None = None) -> None:
        self._wait_seconds = wait_seconds or WAIT_SECONDS
        self.engine = _engine(settings, self._wait_seconds)
        self._write_lock = threading.Lock()

    def __str__(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)

    def close(self) -> None:
        """Close all connections."""
        self.engine.dispose()

    def revision(self) -> str | None:
        """The revision of the tables, or None if there are none. Raises if a newer wetread has made them."""
        if self.file and not self.file.exists():
            return None
        with self.engine.connect() as connection:
            revision = MigrationContext.configure(connection).get_current_revision()
        if revision and revision not in {script.revision for script in _scripts().walk_revisions()}:
            raise UnavailableError(f"the database at {self} is from a newer wetread, with revision {revision}")
        return revision

    def read(self) -> Session:
        """A session for reading. It takes no lock."""
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A write transaction that has the database to itself, across threads, processes and machines.

        The audit chain needs one writer at a time anyway, so this one lock also settles every other race. Keep slow
        work outside it.
        """
        if not self._write_lock.acquire(timeout=self._wait_seconds):
            raise OperationalError(None, None, TimeoutError("an earlier transaction has not ended"))
        try:
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                self._lock(session.connection())
                yield session
        finally:
            self._write_lock.release()

    @contextmanager
    def migrate(self) -> Iterator[Session]:
        """Upgrade the tables to the newest revision. The upgrade commits only if the `with` block raises nothing."""
        config = _alembic_config()
        with self.engine.connect() as connection:
            if self.engine.dialect.name == "sqlite":
                # SQLite changes a constraint only by building the table again.
                connection.execute(text("PRAGMA foreign_keys = OFF"))
            self._lock(connection)
            if self.engine.dialect.name == "postgresql":
                # A migration may work on the rows for a long time between two statements.
                connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '10min'"))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            with Session(connection) as session:
                yield session
            connection.commit()

    @property
    def file(self) -> Path | None:
        """The path of an SQLite database. None for PostgreSQL."""
        return Path(self.engine.url.database or "") if self.engine.dialect.name == "sqlite" else None

    def _lock(self, connection: Connection) -> None:
        if self.engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(_POSTGRESQL_WRITE_LOCK, {"lock_timeout": f"{self._wait_seconds * 1000:.0f}ms"})


def _alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "migrations:")
    return config


@cache
def _scripts() -> ScriptDirectory:
    return ScriptDirectory.from_config(_alembic_config())


def newest_revision() -> str | None:
    """The revision of the tables that this release uses."""
    return _scripts().get_current_head()


def _engine(settings: Settings, wait_seconds: float) -> Engine:
    url = URL.create("sqlite", database=str(settings.data_dir.absolute() / "ledger.sqlite"))
    if settings.database_url:
        try:
            url = make_url(settings.database_url.get_secret_value())
        except (ArgumentError, ValueError):
            raise SettingsError("setting database_url: not a valid URL") from None
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, hide_parameters=True, connect_args={"timeout": wait_seconds})
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    from worker.db.postgresql import postgresql_engine  # psycopg is an extra.

    return postgresql_engine(url, wait_seconds)


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # We say BEGIN ourselves.
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
