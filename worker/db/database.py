"""Connections, transactions and migration."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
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

from worker.errors import ServiceError, SettingsError
from worker.settings import Settings
from worker.storage import pairing

WAIT_SECONDS = 10.0
"""How long the daemon waits for a lock or an answer. A sender must hear a refusal before it gives up itself."""
_COMMAND_SECONDS = 60.0
_MIGRATION_SECONDS = 3600.0

_POSTGRESQL_WRITE_LOCK = text(
    "SELECT set_config('lock_timeout', :lock_timeout, true), "
    # This frees the lock from a process that froze, or lost its network, while it held it.
    "set_config('idle_in_transaction_session_timeout', '30s', true), "
    # A sender hears success only for what is on disk, whatever the server's default is.
    "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true), "
    "pg_advisory_xact_lock(hashtext('wetread'))"
)


class Database:
    """The database. No wait for it lasts much longer than `wait_seconds`: then OperationalError is raised."""

    def __init__(self, settings: Settings, wait_seconds: float | None = None) -> None:
        self._settings, self._wait_seconds = settings, wait_seconds or WAIT_SECONDS
        self.engine = _engine(settings, self._wait_seconds)
        self._turn = threading.Lock()

    @classmethod
    def create(cls, settings: Settings) -> "Database":
        """For the daemon: open the ledger, making or upgrading its tables as needed."""
        database, folder = cls(settings), settings.data_folder
        used = pairing.is_used(folder)  # Asked first, since another process may be making the ledger just now.
        if (revision := database.revision()) is None:
            if used:
                raise pairing.mismatch(folder, str(database))
            if file := database._file:
                file.touch(0o600)
        if revision != _newest_revision():
            with closing(cls(settings, _MIGRATION_SECONDS)) as patient:
                patient._migrate()
        with database.read() as session:
            pairing.pair(session, folder, str(database))
        return database

    @classmethod
    def existing(cls, settings: Settings) -> "Database":
        """For commands. They never migrate, since an older daemon may be at work on the tables."""
        database = cls(settings, _COMMAND_SECONDS)
        if (revision := database.revision()) is None:
            raise SettingsError(f"there is no ledger at {database}: give the --config that the daemon uses")
        if revision != _newest_revision():
            raise ServiceError(
                f"the ledger at {database} is from an older wetread: "
                "stop that one, then start this one's daemon or run `wetread migrate`"
            )
        with database.read() as session:
            pairing.require_no_other(session, settings.data_folder, str(database))
        return database

    def __str__(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)

    def close(self) -> None:
        self.engine.dispose()

    def revision(self) -> str | None:
        """The revision of its tables, or None if it has none."""
        if self._file and not self._file.exists():
            return None
        with self.engine.connect() as connection:
            revision = MigrationContext.configure(connection).get_current_revision()
        if revision and revision not in {script.revision for script in _scripts().walk_revisions()}:
            raise ServiceError(f"the ledger at {self} is from a newer wetread, with revision {revision}")
        return revision

    def read(self) -> Session:
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that has the ledger to itself, across threads, processes and machines.

        The audit chain needs its writers in single file anyway, so one lock also settles every other race.
        Keep slow work outside it.
        """
        if not self._turn.acquire(timeout=self._wait_seconds):
            raise OperationalError(None, None, TimeoutError("an earlier transaction has not ended"))
        try:
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                self._lock(session.connection())
                yield session
        finally:
            self._turn.release()

    @property
    def _file(self) -> Path | None:
        return Path(self.engine.url.database or "") if self.engine.dialect.name == "sqlite" else None

    def _lock(self, connection: Connection) -> None:
        if self.engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(_POSTGRESQL_WRITE_LOCK, {"lock_timeout": f"{self._wait_seconds * 1000:.0f}ms"})

    def _migrate(self) -> None:
        config = _alembic_config()
        with self.engine.connect() as connection:
            if self.engine.dialect.name == "sqlite":  # It changes a constraint only by building the table anew.
                connection.execute(text("PRAGMA foreign_keys = OFF"))
            self._lock(connection)
            if (
                self.engine.dialect.name == "postgresql"
            ):  # A migration may work on the rows for long between statements.
                connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '10min'"))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            with Session(connection) as session:  # Another site's ledger is left as it was.
                pairing.require_match(session, self._settings.data_folder, str(self))
            connection.commit()


def _alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "migrations:")
    return config


@cache
def _scripts() -> ScriptDirectory:
    return ScriptDirectory.from_config(_alembic_config())


def _newest_revision() -> str | None:
    return _scripts().get_current_head()


def _engine(settings: Settings, wait_seconds: float) -> Engine:
    url = URL.create("sqlite", database=str(settings.data_dir.absolute() / "ledger.sqlite"))
    try:
        url = make_url(settings.database_url.get_secret_value()) if settings.database_url else url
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
