"""Queueing work again whose worker has died, as its lease shows."""

from worker.db.database import Database
from worker.db.tables import Job, Rerun
from worker.jobs.queue import leases, transitions
from worker.replay import records


def requeue_lapsed(database: Database) -> None:
    """Put back every job and rerun whose lease has run out."""
    with database.read() as session:
        if not (session.scalar(leases.overdue(Job)) or session.scalar(leases.overdue(Rerun))):
            return
    with database.write() as session:
        for job in session.scalars(leases.overdue(Job)).all():
            transitions.interrupt(session, job, leases.LAPSED)
        for rerun in session.scalars(leases.overdue(Rerun)).all():
            records.interrupt(session, rerun, leases.LAPSED)
