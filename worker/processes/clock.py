"""Going on after the clock has been put back. The due times in the database are those of the wall clock."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, select, true, update
from sqlalchemy.orm import QueryableAttribute

from worker.db.database import Database
from worker.db.states import DeliveryStatus, JobStatus
from worker.db.tables import Delivery, Heartbeat, Job, Rerun, Study, now
from worker.db.tables.jobs import MAX_POSTPONE_SECONDS
from worker.delivery.outbox import MAX_BACK_OFF_SECONDS
from worker.intake import scheduler
from worker.settings import Settings

log = logging.getLogger(__name__)

_SKEW_SECONDS = 5
"""How far the clocks of two machines may differ."""
_LONGEST_LEASE_SECONDS = 600
"""A worker may have a longer lease than this process's settings give."""


class _Wait(NamedTuple):
    """One kind of due time: its column, and the rows that it applies to."""

    column: QueryableAttribute[Any]
    rows: ColumnElement[bool]
    longest: float
    """The furthest ahead that it is ever set, in seconds."""
    reset_to: float = 0
    """How many seconds ahead it is set, once it is found to be impossible."""

    def impossible(self, moment: datetime) -> ColumnElement[bool]:
        """The condition for rows whose due time lies further ahead than it is ever set."""
        return and_(self.rows, self.column > moment + timedelta(seconds=self.longest + _SKEW_SECONDS))


def follow_clock(database: Database, settings: Settings) -> None:
    """Bring forward every due time that lies further ahead than it could have been set."""
    with database.read() as session:
        late = [
            wait
            for wait in _waits(settings)
            if session.scalar(select(wait.column).where(wait.impossible(now())).limit(1))
        ]
    if late:
        log.warning("the clock has been put back, or another machine's is ahead: what waits is brought forward")
        with database.write() as session:
            for wait in late:
                rows = update(wait.column.class_).where(wait.impossible(now()))
                session.execute(rows.values({wait.column: now() + timedelta(seconds=wait.reset_to)}))


def _waits(settings: Settings) -> Iterator[_Wait]:
    quiet, lease = settings.listener.quiet_seconds, settings.worker.lease_seconds
    longest_lease = max(lease, _LONGEST_LEASE_SECONDS)
    yield _Wait(Study.quiet_at, true(), max(quiet, scheduler.RETRY.total_seconds()), quiet)
    yield _Wait(Heartbeat.good_until, true(), longest_lease, lease)
    for table in (Job, Rerun):
        queued = table.status == JobStatus.QUEUED
        yield _Wait(table.due_at, queued & (table.attempts == 0), 0)
        yield _Wait(table.due_at, queued, MAX_POSTPONE_SECONDS)
        yield _Wait(table.due_at, table.status == JobStatus.RUNNING, longest_lease, lease)
    pending = Delivery.status == DeliveryStatus.PENDING
    yield _Wait(Delivery.due_at, pending & (Delivery.attempts == 0), 0)
    yield _Wait(Delivery.due_at, pending, max(MAX_BACK_OFF_SECONDS, 2 * lease))
