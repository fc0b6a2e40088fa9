"""The connection to the database, its transactions, and the migration of its tables."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session

from worker.db.coordination import locks
from worker.db.coordination.pipes import NamedPipes
from worker.db.coordination.topics import news_of
from worker.db.coordination.wakeups import Carrier, WakeUps
from worker.errors import SettingsError, UnavailableError
from worker.settings import Settings

OUTAGES = (OperationalError, PoolTimeoutError)
"""The errors of a database that cannot be reached, or that stays locked."""
WAIT_SECONDS = 10.0
"""How long the daemon waits for a lock or an answer. A sender must hear a refusal before it gives up itself."""
_STUDY_WRITERS = 4
"""How many threads of one process may write studies at once on PostgreSQL. Each needs a connection."""


class Database:
    """SQLite or PostgreSQL. No wait for it lasts much longer than `wait_seconds`: then OperationalError is raised."""

    def __init__(self, settings: Settings, wait_seconds: float | None = None) -> None:
        self._wait_seconds = wait_seconds or WAIT_SECONDS
        self.engine = _engine(settings, self._wait_seconds)
        self.wake_ups = WakeUps(_carrier(self.engine, self.file))
        self.failures = 0
        """How many write transactions have failed because the database could not be reached, or stayed locked."""
        # Threads queue here first. SQLite would make them sleep and try again, and PostgreSQL has few connections.
        self._site_turn = threading.Semaphore()
        self._study_turn = self._site_turn if self.file else threading.Semaphore(_STUDY_WRITERS)
        self._unlocked_turn = self._site_turn if self.file else threading.Semaphore()

    def __str__(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)

    def close(self) -> None:
        """Close all connections."""
        self.wake_ups.close()
        self.engine.dispose()

    def revision(self) -> str | None:
        """The revision of the tables, or None if there are none. Raises if a newer wetread has made them."""
        if self.file and not self.file.exists():
            return None
        with self.engine.connect() as connection:
            locks.read_clock(connection)
            revision = MigrationContext.configure(connection).get_current_revision()
        if revision and revision not in {script.revision for script in _scripts().walk_revisions()}:
            raise UnavailableError(f"the database at {self} is from a newer wetread, with revision {revision}")
        return revision

    def read(self) -> Session:
        """A session for reading. It takes no lock."""
        return Session(self.engine)

    def write(self) -> AbstractContextManager[Session]:
        """A write transaction that has the site to itself, across threads, processes and machines.

        It may change anything, and all other work waits for it. So it is for what is rare, and must be short.
        """
        return self._transaction(self._site_turn, None)

    def write_studies(self, *uids: str | None) -> AbstractContextManager[Session]:
        """A write transaction that has the studies of these UIDs to itself, with all their patients' parts.

        On PostgreSQL, other studies are written meanwhile. It must lock a job's row before it relies on that job's
        status, since a worker claims a job without its study's lock.
        """
        return self._transaction(self._study_turn, set(uids))

    def write_unlocked(self) -> AbstractContextManager[Session]:
        """A write transaction for a sign of life. On PostgreSQL it waits for no other writer."""
        return self._transaction(self._unlocked_turn, (), site=False)

    @contextmanager
    def _transaction(self, turn: threading.Semaphore, uids: locks.Uids | None, site: bool = True) -> Iterator[Session]:
        with self._in_turn(turn), Session(self.engine, expire_on_commit=False) as session, session.begin():
            locks.begin(session.connection(), self._wait_seconds, uids, site)
            locks.limit(session, uids)
            yield session
            session.flush()
            if news := "".join(news_of(session)):
                self.wake_ups.carrier.before_commit(session.connection(), news)
        if news:
            self.wake_ups.carrier.after_commit(news)
            self.wake_ups.wake(news)

    @contextmanager
    def _in_turn(self, turn: threading.Semaphore) -> Iterator[None]:
        try:
            if not turn.acquire(timeout=self._wait_seconds):
                raise OperationalError(None, None, TimeoutError("an earlier transaction has not ended"))
            try:
                yield
            finally:
                turn.release()
        except OUTAGES:
            self.failures += 1
            raise

    @contextmanager
    def migrate(self) -> Iterator[Session]:
        """Upgrade the tables to the newest revision. The upgrade commits only if the `with` block raises nothing."""
        config = _alembic_config()
        with self.engine.connect() as connection:
            if self.engine.dialect.name == "sqlite":
                # SQLite changes a constraint only by building the table again.
                connection.execute(text("PRAGMA foreign_keys = OFF"))
            locks.begin(connection, self._wait_seconds)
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
        # Each connection has a cache of its own, so the one that was used last is the fastest.
        engine = create_engine(url, hide_parameters=True, pool_use_lifo=True, connect_args={"timeout": wait_seconds})
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    from worker.db.postgresql import postgresql_engine  # psycopg is an extra.

    return postgresql_engine(url, wait_seconds)


def _carrier(engine: Engine, file: Path | None) -> Carrier:
    if file:
        return NamedPipes(file)
    from worker.db.coordination.notifications import Notifications  # psycopg is an extra.

    return Notifications(engine)


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # We say BEGIN ourselves.
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
