"""Claiming work under a lease. Jobs and reruns take the same way."""

import uuid
from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

from sqlalchemy import Select, select, update
from sqlalchemy.orm import Session

from worker import identity
from worker.ledger.states import JobStatus
from worker.ledger.tables import Work, now

W = TypeVar("W", bound=Work)

LAPSED = "its worker died or passed the time limit"


def ready(table: type[W], model: str, limit: int) -> Select[W]:
    queued = select(table).where(table.status == JobStatus.QUEUED, table.model == model, table.due_at <= now())
    return queued.order_by(table.priority, table.id).limit(limit)


def overdue(table: type[W]) -> Select[W]:
    return select(table).where(table.status == JobStatus.RUNNING, table.due_at <= now())


def claim(session: Session, table: type[W], model: str, batch_size: int, lease_seconds: float) -> list[W]:
    """The most urgent, under one lease. Work that has seen its worker die comes alone."""
    candidates = session.scalars(ready(table, model, batch_size)).all()
    batch = list(candidates[:1]) if candidates and candidates[0].alone else [one for one in candidates if not one.alone]
    lease = f"{identity.process()} {uuid.uuid4().hex}"
    for work in batch:
        work.move(JobStatus.RUNNING, work.reason, now() + timedelta(seconds=lease_seconds))
        work.lease, work.alone = lease, len(batch) == 1
        work.attempts += 1
    return batch


def renew(session: Session, batch: Sequence[Work], lease_seconds: float) -> None:
    table, due_at = type(batch[0]), now() + timedelta(seconds=lease_seconds)
    session.execute(update(table).where(table.lease == batch[0].lease).values(due_at=due_at))


def still_held(session: Session, claimed: W) -> W | None:
    """The work as it is now, if this claim's lease is still on it. A new revision of its study ends a job's lease."""
    table = type(claimed)
    return session.scalar(select(table).where(table.id == claimed.id, table.lease == claimed.lease))
