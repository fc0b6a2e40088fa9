"""Jobs as an operator sees them."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from worker.db.states import UNDELIVERED, DeliveryStatus, JobStatus
from worker.db.tables import Delivery, Job, Result, Study
from worker.delivery import outbox


def list_jobs(
    session: Session, status: JobStatus | None = None, model: str | None = None, study_uid: str | None = None
) -> Iterator[dict[str, Any]]:
    pending = (
        select(
            Delivery.result_id,
            func.count().label("objects"),
            func.max(Delivery.error).label("error"),
            func.count().filter(Delivery.status == DeliveryStatus.PARKED).label("parked"),
        )
        .where(Delivery.status.in_(UNDELIVERED))
        .group_by(Delivery.result_id)
        .subquery()
    )
    query = (
        select(Job, Study, Result, pending.c.objects, pending.c.error, pending.c.parked)
        .join(Study, Job.study_id == Study.id)
        .outerjoin(Result, Result.job_id == Job.id)
        .outerjoin(pending, pending.c.result_id == Result.id)
        .order_by(Job.id)
        .execution_options(yield_per=500)
    )
    for column, wanted in ((Job.status, status), (Job.model, model), (Study.study_uid, study_uid)):
        if wanted is not None:
            query = query.where(column == wanted)
    for job, study, result, undelivered, error, parked in session.execute(query):
        withdrawn = bool(result and result.withdrawn)
        yield {
            "job": job.id,
            "created_at": job.created_at.isoformat(timespec="seconds"),
            "study_uid": study.study_uid,
            "revision": job.revision,
            "model": job.model,
            "trial": bool(job.trial),
            "bundle": job.bundle,
            "classifier": job.classifier,
            "route": job.route,
            "status": job.status,
            "reason": job.reason,
            "attempts": job.attempts,
            "worker": job.lease and job.lease.split()[0],
            "undelivered": undelivered or 0,
            "parked": parked or 0,
            "delivery_error": error,
            "withdrawn": withdrawn,
            "remove": outbox.possibly_sent(session, result) if withdrawn else {},
            "recalled": bool(withdrawn and result.notes and not result.recall),
            "findings": result.findings if result else [],
        }
