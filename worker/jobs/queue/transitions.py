"""A job's moves that make no result: it is queued, put off, taken back from a dead worker, or called off."""

import logging

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.audit import chain
from worker.db.states import MOVES, JobStatus
from worker.db.tables import Job, Study

log = logging.getLogger(__name__)

TERMS = ("model", "trial", "bundle", "classifier", "route", "priority", "inputs", "destinations", "settings_sha256")


def add(session: Session, study: Study, job: Job) -> None:
    job.study, job.revision = study, study.revision
    session.add(job)
    session.flush()
    terms = {name: getattr(job, name) for name in (*TERMS, "revision", "reason")}
    chain.record(session, job.status, study, job=job.id, **terms)
    log.info("job %d %s: study %s, %s", job.id, job.status, study.study_uid, job.reason or job.model)


def postpone(session: Session, job: Job, reason: str) -> None:
    """The machine was at fault and not the study, so the job waits and is tried for as long as it takes."""
    if job.reason != reason:
        chain.record(session, "postponed", job.study, job=job.id, reason=reason)
    job.postpone(reason)
    log.warning("job %d postponed: %s", job.id, reason)


def take_back(session: Session, job: Job, reason: str) -> None:
    job.requeue(reason)
    chain.record(session, "interrupted", job.study, job=job.id, reason=reason, deaths=job.deaths, status=job.status)
    log.warning("job %d interrupted: %s", job.id, reason)


def call_off(session: Session, job: Job, status: JobStatus, reason: str) -> None:
    """That ends its lease, so a worker that has it can commit nothing."""
    job.move(status, reason)
    chain.record(session, status, job.study, job=job.id, reason=reason)


def unfinished(session: Session, study: Study) -> list[Job]:
    return [job for job in session.scalars(select(Job).where(Job.study == study)) if job.status in MOVES]
