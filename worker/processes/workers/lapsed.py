"""Queueing work again whose worker has died, as its lease shows."""

import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta

from worker.db.database import OUTAGES, Database
from worker.db.states import JobStatus
from worker.db.tables import Job, Rerun, now
from worker.jobs.queue import leases, transitions
from worker.loops import FALLBACK_SECONDS, repeating
from worker.replay import records


def requeue_lapsed(database: Database) -> None:
    """Put back every job and rerun whose lease has run out."""
    with database.read() as session:
        if not (session.scalar(leases.overdue(Job)) or session.scalar(leases.overdue(Rerun))):
            return
    with database.write() as session:
        for job in session.scalars(leases.overdue(Job).with_for_update()).all():
            transitions.interrupt(session, job, leases.LAPSED)
        for rerun in session.scalars(leases.overdue(Rerun).with_for_update()).all():
            records.interrupt(session, rerun, leases.LAPSED)


def watching_leases(database: Database, lease_seconds: float) -> AbstractContextManager[None]:
    """Put work back as its lease runs out, for the length of a `with` block."""
    return repeating("leases", LeaseWatch(database, lease_seconds).step, min(lease_seconds, FALLBACK_SECONDS))


@dataclass
class LeaseWatch:
    """Takes back the leases that have run out. After an outage of the database, the workers first get time to renew."""

    database: Database
    lease_seconds: float
    _after_outage: bool = False
    _resume_at: float = 0

    def step(self) -> timedelta | None:
        """Put back what has lapsed. Returns the time until the next lease runs out, if there is one."""
        try:
            began = now()
            if not self._after_outage and time.monotonic() >= self._resume_at:
                requeue_lapsed(self.database)
            with self.database.read() as session:
                pause = leases.until_next_due(session, JobStatus.RUNNING, began)
        except OUTAGES:
            self._after_outage = True
            raise
        if self._after_outage:
            self._after_outage, self._resume_at = False, time.monotonic() + self.lease_seconds
        return pause
