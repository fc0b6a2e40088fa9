"""Claiming jobs under a lease, and taking them back from workers that died."""

import logging
import uuid
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import ColumnElement, Select, and_, select, update
from sqlalchemy.orm import Session

from worker.ledger import audit
from worker.ledger.states import JobStatus
from worker.ledger.tables import Job, now

log = logging.getLogger(__name__)

MAX_DEATHS = 3
"""After so many, the next attempt decodes nothing and only reports the failure."""


def ready(model: str, limit: int) -> Select[Job]:
    return select(Job).where(_due(JobStatus.QUEUED), Job.model == model).order_by(Job.priority, Job.id).limit(limit)


def overdue() -> Select[Job]:
    return select(Job).where(_due(JobStatus.RUNNING))


def claim(session: Session, model: str, batch_size: int, lease_seconds: float) -> list[Job]:
    """The most urgent jobs, under one lease. A job that has seen its worker die comes alone."""
    candidates = session.scalars(ready(model, batch_size)).all()
    batch = list(candidates[:1]) if candidates and candidates[0].alone else [job for job in candidates if not job.alone]
    lease = uuid.uuid4().hex
    for job in batch:
        job.move(JobStatus.RUNNING, job.reason, now() + timedelta(seconds=lease_seconds))
        job.lease, job.alone = lease, len(batch) == 1
        job.attempts += 1
    return batch


def renew(session: Session, claimed: Collection[Job], lease_seconds: float) -> None:
    held = Job.lease.in_({job.lease for job in claimed})
    session.execute(update(Job).where(held).values(due_at=now() + timedelta(seconds=lease_seconds)))


def still_held(session: Session, claimed: Job) -> Job | None:
    """The job as it is now, if this claim's lease is still on it. A new revision of its study ends the lease."""
    return session.scalar(select(Job).where(Job.id == claimed.id, Job.lease == claimed.lease))


def postpone(session: Session, job: Job, reason: str) -> None:
    """The machine was at fault and not the study, so the job waits and is tried for as long as it takes."""
    if job.reason != reason:
        audit.record(session, "postponed", job.study, job=job.id, reason=reason)
    job.move(JobStatus.QUEUED, reason, now() + timedelta(seconds=2 ** min(job.attempts, 8)))
    log.warning("job %d postponed: %s", job.id, reason)


def take_back(session: Session, job: Job, reason: str) -> None:
    """The attempt did not end. It counts against the job only if no other job could have been the cause."""
    job.deaths += job.alone
    job.alone = True
    if job.deaths > MAX_DEATHS:  # Even the report of its failure could not be written.
        job.move(JobStatus.FAILED, reason)
    else:
        job.move(JobStatus.QUEUED, reason, now())
    audit.record(session, "interrupted", job.study, job=job.id, reason=reason, deaths=job.deaths, status=job.status)
    log.warning("job %d interrupted: %s", job.id, reason)


def _due(status: JobStatus) -> ColumnElement[bool]:
    return and_(Job.status == status, Job.due_at <= now())
