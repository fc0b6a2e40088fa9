"""Scrubbing: removing the old versions of erased rows from the database's own files."""

import time
from contextlib import closing, suppress
from functools import partial

from sqlalchemy import select, text, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from worker.db.database import Database
from worker.db.tables import DatabaseState, FormerAccession, Study, VerdictNote

PATIENCE_SECONDS = 20.0
"""How long readers are waited for. No lock is held meanwhile."""
_PAUSE_SECONDS = 0.5
_LOCK_MILLISECONDS = 100

_OLD_ROWS_ARE_UNSEEN = text(
    "SELECT pg_snapshot_xmin(pg_current_snapshot()) > CAST(:erased AS xid8) AND NOT EXISTS ("
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
    "AND age(backend_xmin) >= age(xid(CAST(:erased AS xid8))))"
)


def note_erasure(session: Session) -> None:
    """Count an erasure that still has to be scrubbed."""
    session.execute(update(DatabaseState).values(unscrubbed=DatabaseState.unscrubbed + 1))


def unscrubbed(session: Session) -> int:
    """How many erasures have left old rows in the database's files."""
    return session.scalars(select(DatabaseState.unscrubbed)).one()


def scrub(database: Database) -> bool:
    """Remove the old rows. Returns False if a reader was in the way. It can then be called again."""
    with database.write() as session:
        erasures, sqlite = unscrubbed(session), database.engine.dialect.name == "sqlite"
        if sqlite:
            try_once = partial(_empty_the_log, database)
        else:
            transaction = session.scalars(text("SELECT CAST(pg_current_xact_id() AS text)")).one()
            try_once = partial(_rewrite_tables, database, transaction)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not try_once():
        if time.monotonic() > deadline:
            return False
        time.sleep(_PAUSE_SECONDS)
    with database.write() as session:  # An erasure that came in between has its own scrub to do.
        session.execute(update(DatabaseState).where(DatabaseState.unscrubbed == erasures).values(unscrubbed=0))
    return True


def _empty_the_log(database: Database) -> bool:
    """Empty SQLite's write-ahead log. SQLite keeps writers out while it waits for readers, so the wait is short."""
    with closing(database.engine.connect()) as connection:
        connection.detach()  # So that the short timeout does not go back into the pool.
        connection.execute(text(f"PRAGMA busy_timeout = {_LOCK_MILLISECONDS}"))
        return not connection.scalar(text("PRAGMA wal_checkpoint(TRUNCATE)"))


def _rewrite_tables(database: Database, transaction: str) -> bool:
    """Rewrite PostgreSQL's tables of identifiers. VACUUM would leave old bytes in free space, and CLUSTER does not."""
    with database.read() as session:
        if not session.scalar(_OLD_ROWS_ARE_UNSEEN, {"erased": transaction}):
            return False
    with suppress(OperationalError):
        with database.write() as session:
            session.execute(text(f"SET LOCAL lock_timeout = {_LOCK_MILLISECONDS}"))
            for table in (Study.__tablename__, FormerAccession.__tablename__, VerdictNote.__tablename__):
                session.execute(text(f"CLUSTER {table} USING {table}_pkey"))
        return True
    return False
