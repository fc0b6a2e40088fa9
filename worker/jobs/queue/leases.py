"""Claiming work under a lease. Jobs and reruns take the same way."""

import uuid
from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile
from typing import TypeVar, cast

from sqlalchemy import Select, exists, func, select, text, update
from sqlalchemy.orm import Session, aliased

from models.bundle import registry
from worker import actors
from worker.db.states import JobStatus
from worker.db.tables import Job, Rerun, Work, now
from worker.routing.deployments import LIVE

W = TypeVar("W", bound=Work)

_LOOK_AHEAD = 256
"""So many drafts are searched for one that need not wait, however long the backlog."""
_FEW_IMAGES = 4
LAPSED = "its worker died or passed the time limit"


def is_long(work: Work) -> bool:
    """A slide, a recording or a study of many images is long. It is claimed singly, and others run beside it."""
    job = work.job if isinstance(work, Rerun) else cast(Job, work)
    return registry.task(str(work.model)).slow or len(job.inputs) > _FEW_IMAGES


def ready(table: type[W], model: str, limit: int, beside: Work | None = None) -> Select[W]:
    """What can be claimed, the most urgent first. A draft waits for its study's live classifier.

    Beside other work, only a job that need not be alone. Beside a study of many images, it is short or more urgent.
    """
    due = [table.status == JobStatus.QUEUED, table.model == model, table.due_at <= now()]
    if beside:
        due.append(~Job.alone)
    if isinstance(beside, Job) and not registry.task(str(beside.model)).slow:
        due.append((func.json_array_length(Job.inputs) <= _FEW_IMAGES) | (Job.priority < beside.priority))
    queued = select(table).where(*due).order_by(table.priority, table.id)
    if table is Job and (classifier := registry.task(model).classifier):
        other = aliased(Job)
        live = (other.model == classifier, other.trial == LIVE)
        same = (other.study_id == Job.study_id, other.revision == Job.revision, *live)
        front = Job.id.in_(queued.with_only_columns(Job.id).limit(_LOOK_AHEAD).correlate(None))
        queued = select(table).where(front, ~exists().where(*same, other.due_at.is_not(None)))
        queued = queued.order_by(table.priority, table.id)
    return queued.limit(limit)


def any_queued(session: Session, table: type[Work]) -> bool:
    """Asked many times a second while there is nothing to do, so it is kept cheap."""
    return session.scalar(text(f"SELECT 1 FROM {table.__tablename__} WHERE status = 'queued' LIMIT 1")) is not None


def most_urgent(session: Session, table: type[Work], models: Sequence[str], beside: Work | None = None) -> str | None:
    if not any_queued(session, table):
        return None
    firsts = filter(None, (session.scalar(ready(table, model, 1, beside)) for model in models))
    return min(((first.priority, first.id, first.model) for first in firsts), default=(0, 0, None))[2]


def overdue(table: type[W]) -> Select[W]:
    return select(table).where(table.status == JobStatus.RUNNING, table.due_at <= now())


def claim(
    session: Session, table: type[W], model: str, batch_size: int, lease_seconds: float, beside: Work | None = None
) -> list[W]:
    """The most urgent, under one lease. Work that has seen its worker die comes alone, never `beside` other work."""
    candidates = session.scalars(ready(table, model, batch_size, beside)).all()
    if candidates and beside and (host := still_held(session, beside)):
        host.alone = False
    if candidates and (is_long(candidates[0]) or candidates[0].alone):
        batch = [candidates[0]]
    else:
        batch = [one for one in takewhile(lambda one: not is_long(one), candidates) if not one.alone]
    lease = f"{actors.process()} {uuid.uuid4().hex}"
    for work in batch:
        work.move(JobStatus.RUNNING, work.reason, now() + timedelta(seconds=lease_seconds))
        work.lease, work.alone = lease, len(batch) == 1 and not beside
        work.attempts += 1
    return batch


def renew(session: Session, batch: Sequence[Work], lease_seconds: float) -> None:
    table, due_at = type(batch[0]), now() + timedelta(seconds=lease_seconds)
    session.execute(update(table).where(table.lease == batch[0].lease).values(due_at=due_at))


def still_held(session: Session, claimed: W) -> W | None:
    """The work as it is now, if this claim's lease is still on it. A new revision of its study ends a job's lease."""
    table = type(claimed)
    return session.scalar(select(table).where(table.id == claimed.id, table.lease == claimed.lease))
