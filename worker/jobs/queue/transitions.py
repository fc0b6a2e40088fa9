"""The changes of a job's status that make no result. Each is recorded in the audit chain."""

import logging

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.actors import Actor
from worker.audit import chain, events
from worker.db.coordination import locks
from worker.db.states import MAX_DEATHS, UNFINISHED, JobStatus
from worker.db.tables import Job, Result, Study

log = logging.getLogger(__name__)

SPECIFICATION = (
    *("model", "trial", "bundle", "classifier", "disabled_findings", "reread", "route"),
    *("priority", "inputs", "destinations", "settings_sha256"),
)
"""The columns that say what a job is to do."""


def add(session: Session, study: Study, job: Job) -> None:
    """Create a job for the study's present revision."""
    job.study, job.revision = study, study.revision
    session.add(job)
    session.flush()
    fields = {name: getattr(job, name) for name in (*SPECIFICATION, "revision", "reason")}
    chain.append(session, study, events.JobCreated.model_validate({"kind": job.status, "job": job.id, **fields}))
    log.info("job %d %s: study %s, %s", job.id, job.status, study.study_uid, job.reason or job.model)


def postpone(session: Session, job: Job, reason: str) -> None:
    """Put a job back because the machine was at fault. It waits, and is tried again for as long as it takes."""
    if job.reason != reason:
        chain.append(session, job.study, events.JobPostponed(job=job.id, reason=reason))
    job.postpone(reason)
    log.warning("job %d postponed: %s", job.id, reason)


def interrupt(session: Session, job: Job, reason: str) -> None:
    """Put a job back after an attempt that did not finish. The study may be the cause, so this is counted."""
    job.requeue(reason)
    event = events.JobInterrupted(job=job.id, reason=reason, deaths=job.deaths, status=job.status)
    chain.append(session, job.study, event)
    log.warning("job %d interrupted: %s", job.id, reason)


def cause_of_parking(session: Session, job: Job) -> str | None:
    """Why the attempt ended that parked a job. The job's own reason may since have become that of a postponement."""
    for record in reversed(chain.of_study(session, job.study_id, "interrupted")):
        event = chain.event_of(record) if chain.is_intact(record) else None
        if isinstance(event, events.JobInterrupted) and (event.job, event.deaths) == (job.id, MAX_DEATHS):
            return event.reason
    return job.reason


def end(session: Session, job: Job, status: JobStatus, reason: str, current: Result | None = None) -> None:
    """End a job with no new result, naming the result that stays `current`, if any.

    That also ends its lease, so a worker that is running it can commit nothing.
    """
    job.move(status, reason)
    fields = {"kind": status, "job": job.id, "reason": reason}
    if current:
        fields["result"] = current.id
    chain.append(session, job.study, events.JobEnded.model_validate(fields))


def cancel(session: Session, job: Job, actor: Actor) -> None:
    """End an unfinished job because an operator says so."""
    chain.append(session, job.study, events.JobCommanded(job=job.id, command="cancel", operator=actor.name))
    end(session, job, JobStatus.CANCELLED, "an operator cancelled it")


def unfinished(session: Session, study: Study) -> list[Job]:
    """The study's jobs that are queued or running. No worker can claim one before a write transaction ends."""
    jobs = select(Job).where(Job.study == study)
    if locks.shares_the_site(session):
        jobs = jobs.with_for_update(key_share=True).execution_options(populate_existing=True)
    return [job for job in session.scalars(jobs) if job.status in UNFINISHED]
