"""Heartbeats: the rows by which workers show that they are alive."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from models.bundle.registry import TASKS
from worker.db.coordination import locks
from worker.db.tables import Heartbeat, Job, Rerun, ServedModel, now
from worker.jobs.queue import leases


def beat(session: Session, worker: str, models: Sequence[str], seconds: float) -> None:
    """Record that a worker is alive for so many more seconds, and which models it takes. Dead ones are removed."""
    leave(session, worker)
    session.add(Heartbeat(worker=worker, models=list(models), good_until=now() + timedelta(seconds=seconds)))
    locks.delete_free(session, Heartbeat, Heartbeat.good_until < now())


def leave(session: Session, worker: str) -> None:
    """Remove a worker's heartbeat."""
    session.execute(delete(Heartbeat).where(Heartbeat.worker == worker))


def attended(session: Session) -> list[str]:
    """The name of each model, once for each live worker that takes it."""
    alive = session.scalars(select(Heartbeat.models).where(Heartbeat.good_until >= now())).all()
    known = {*TASKS, *session.scalars(select(ServedModel.model))}
    known.update(leases.queued_models(session, Job), leases.queued_models(session, Rerun))
    return [model for models in alive for model in (sorted(known) if leases.ANY_MODEL in models else models)]
