"""The locks of a write transaction. On PostgreSQL they are advisory locks, always taken in this order:

1. The site's lock. A writer that may change anything takes it alone. The writers of single studies share it.
2. A lock for each UID that the transaction names, in the order of the locks' numbers.
3. Locks on rows of the queue. Who holds no study's lock may wait for such a row only before it has any other.
4. The audit chain's lock, to append and commit. Who has the site to itself needs none.

So no two transactions can wait for each other. SQLite has one writer at a time, which stands for all of these.
"""

import time
import zlib
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, delete, select
from sqlalchemy.orm import Session

from worker.db.tables import Base
from worker.db.tables.base import set_clock

Uids = Collection[str | None]
"""Study or SOP Instance UIDs. None stands for all the objects that could not be parsed."""

SITE_KEY, CHAIN_KEY = "hashtext('wetread')", "hashtext('wetread chain')"
_UID_CLASS = 0x77657472
"""The first half of each UID's key. It keeps them apart from the keys of other programs."""
_MAX_UIDS = 256
"""For more, the site's lock is taken alone, since PostgreSQL's table of locks is small."""
_LOCKED_UIDS = "locked UIDs"
_SYNCHRONOUS = "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)"
"""A sender hears success only for what is on disk, whatever the server's default is."""
_FLUSH = f"SELECT {_SYNCHRONOUS}, pg_logical_emit_message(true, 'wetread', '')"
"""Writes an empty record to PostgreSQL's log. Once that has committed, every earlier commit is on disk too."""


class NotLockedError(Exception):
    """A transaction has come upon a study whose lock it does not hold."""


def begin(connection: Connection, wait_seconds: float, uids: Uids | None = None, site: bool = True) -> None:
    """Begin a write transaction: alone or, given `uids`, beside the writers of other studies.

    Without `site`, it takes no lock at all. On PostgreSQL, this also sets our clock by the server's.
    """
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        return
    calls = [
        f"set_config('lock_timeout', '{wait_seconds * 1000:.0f}ms', true)",
        # This frees the locks from a process that froze, or lost its network, while it held them.
        "set_config('idle_in_transaction_session_timeout', '30s', true)",
        _SYNCHRONOUS,
        *(_lock_calls(uids) if site else ()),
    ]
    read_clock(connection, calls)


def read_clock(connection: Connection, calls_before: Sequence[str] = ()) -> None:
    """Set our clock by PostgreSQL's. The same statement first makes other calls, which saves a round trip."""
    if connection.dialect.name == "postgresql":
        calls, asked_at = [*calls_before, "date_part('epoch', clock_timestamp())"], time.time()
        answer = connection.exec_driver_sql(f"SELECT {', '.join(calls)}").one()
        set_clock(answer[-1], asked_at, time.time())


def _lock_calls(uids: Uids | None) -> list[str]:
    if uids is None or len(uids) > _MAX_UIDS:
        return [f"pg_advisory_xact_lock({SITE_KEY})"]
    # Two UIDs may have the same number. Then they only wait for each other.
    numbers = sorted({zlib.crc32(ascii(uid).encode()) >> 1 for uid in uids})
    of_uids = [f"pg_advisory_xact_lock({_UID_CLASS}, {number})" for number in numbers]
    return [f"pg_advisory_xact_lock_shared({SITE_KEY})", *of_uids]


def limit(session: Session, uids: Uids | None) -> None:
    """Note which studies a transaction has locked. None means all."""
    session.info[_LOCKED_UIDS] = uids


def shares_the_site(session: Session) -> bool:
    """Whether this is a write transaction beside which others run."""
    return session.info.get(_LOCKED_UIDS) is not None


def require(session: Session, study_uid: str | None) -> None:
    """Raise NotLockedError unless the transaction may change the studies of this UID. SQLite is held to that too."""
    if shares_the_site(session) and study_uid not in session.info[_LOCKED_UIDS]:
        raise NotLockedError(f"study {study_uid} is not locked")


def commit_in_turn(connection: Connection, statements: Iterable[str]) -> None:
    """On PostgreSQL: take the audit chain's lock, run a transaction's last statements, and commit.

    All of that is one message to the server, so the lock never waits for a busy or frozen process, or for the network.
    Nor does it wait for the disk: this call does, once the lock is free. Others can see the commit a moment before it
    is on disk. But whatever they send or delete because of it follows a commit of their own, which syncs this one too.
    """
    lock = f"SELECT set_config('synchronous_commit', 'off', true), pg_advisory_xact_lock({CHAIN_KEY})"
    connection.exec_driver_sql(";".join([lock, *statements, "COMMIT", _FLUSH]))


def flush(session: Session) -> None:
    """End a session that has read, once all that it saw is on disk."""
    if session.connection().dialect.name == "postgresql":
        session.connection().exec_driver_sql(_FLUSH)
    session.commit()


def delete_free(session: Session, table: type[Base], condition: ColumnElement[bool]) -> None:
    """Delete the rows that meet a condition, but not those that another transaction has locked. It never waits."""
    free = select(table.id).where(condition).with_for_update(skip_locked=True).correlate(None)
    session.execute(delete(table).where(table.id.in_(free)), execution_options={"synchronize_session": False})
