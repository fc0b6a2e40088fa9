"""The list of jobs, as an operator sees it."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from worker.db.job_filter import JobFilter
from worker.db.paging import PAGE_SIZE, Page, page_of
from worker.db.states import UNDELIVERED, DeliveryStatus
from worker.db.tables import Delivery, Job, Result, Study
from worker.delivery import outbox


@dataclass(frozen=True)
class JobSummary:
    """One job with its result and its deliveries. The fields are the keys of `wetread jobs --json`."""

    job: int
    created_at: str
    study_uid: str | None
    accession: str
    revision: int
    model: str | None
    trial: bool
    bundle: str | None
    classifier: str | None
    route: str | None
    status: str
    reason: str | None
    attempts: int
    worker: str | None
    undelivered: int
    parked: int
    delivery_error: str | None
    withdrawn: bool
    remove: dict[str, list[str]]
    """Of a withdrawn result: for each destination, the UIDs of the objects that it may hold."""
    recalled: bool
    """The rejection notes for a withdrawn result have been made."""
    findings: list[dict[str, Any]]


def list_jobs(session: Session, wanted: JobFilter, after: int = 0, limit: int = PAGE_SIZE) -> Page[JobSummary]:
    """A page of jobs, oldest first."""
    query = wanted.jobs().add_columns(Study, Result).outerjoin(Result, Result.job_id == Job.id)
    rows = session.execute(query.where(Job.id > after).order_by(Job.id).limit(limit + 1)).all()
    waiting = _undelivered(session, [result.id for _, _, result in rows if result])
    summaries = [(job.id, _summary(session, job, study, result, waiting)) for job, study, result in rows]
    return page_of(summaries, limit)


_Undelivered = dict[int, tuple[int, int, str | None]]


def _undelivered(session: Session, result_ids: list[int]) -> _Undelivered:
    """For each of the results that has undelivered objects: how many, how many of them are parked, and an error."""
    parked = func.count().filter(Delivery.status == DeliveryStatus.PARKED)
    query = select(Delivery.result_id, func.count(), parked, func.max(Delivery.error)).group_by(Delivery.result_id)
    rows = session.execute(query.where(Delivery.result_id.in_(result_ids), Delivery.status.in_(UNDELIVERED)))
    return {result_id: (count, parked_count, error) for result_id, count, parked_count, error in rows}


def _summary(session: Session, job: Job, study: Study, result: Result | None, waiting: _Undelivered) -> JobSummary:
    undelivered, parked, error = waiting.get(result.id if result else 0, (0, 0, None))
    withdrawn = result if result and result.withdrawn else None
    return JobSummary(
        job=job.id,
        created_at=job.created_at.isoformat(timespec="seconds"),
        study_uid=study.study_uid,
        accession=study.accession,
        revision=job.revision,
        model=job.model,
        trial=bool(job.trial),
        bundle=job.bundle,
        classifier=job.classifier,
        route=job.route,
        status=job.status,
        reason=job.reason,
        attempts=job.attempts,
        worker=job.lease.split()[0] if job.lease else None,
        undelivered=undelivered,
        parked=parked,
        delivery_error=error,
        withdrawn=withdrawn is not None,
        remove=outbox.possibly_sent(session, withdrawn) if withdrawn else {},
        recalled=bool(withdrawn and outbox.has_rejection_notes(withdrawn) and not withdrawn.retraction),
        findings=result.findings if result else [],
    )
