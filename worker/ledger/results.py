"""One current result for each study, patient and model."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.ledger import audit, outbox
from worker.ledger.tables import Instance, Job, Result, Study

log = logging.getLogger(__name__)


def latest(session: Session, job: Job) -> Result | None:
    query = select(Result).join(Job).where(Job.study_id == job.study_id, Job.model == job.model)
    return session.scalar(query.order_by(Result.id.desc()).limit(1))


def of_job(session: Session, job_id: int) -> Result | None:
    return session.scalar(select(Result).where(Result.job_id == job_id))


def of_study(session: Session, study: Study) -> Sequence[Result]:
    return session.scalars(select(Result).join(Job).where(Job.study == study).order_by(Result.id)).all()


def add(
    session: Session,
    job: Job,
    fingerprint: str,
    findings: list[Any],
    documents: Sequence[Mapping[str, str]],
    proof: Mapping[str, object],
) -> None:
    """The result, its outbox rows and its audit record. What is unsent of the one before is cancelled."""
    replaced = latest(session, job)
    result = Result(
        job=job, replaces_id=replaced and replaced.id, fingerprint=fingerprint, findings=findings, documents=documents
    )
    session.add(result)
    session.flush()
    audit.record(
        session,
        "result",
        job.study,
        job=job.id,
        result=result.id,
        replaces=result.replaces_id,
        status=job.status,
        reason=job.reason,
        model=job.model,
        route=job.route,
        settings_sha256=job.settings_sha256,
        fingerprint=fingerprint,
        findings_sha256=audit.digest(findings),
        documents=documents,
        **proof,
    )
    if replaced is not None:
        outbox.cancel(session, replaced, "a newer result replaces it")
    outbox.add(session, result, job.destinations)


def withdraw(session: Session, study: Study, sop_instance_uid: str | None) -> None:
    """An image has moved to another patient or study: nothing that rests on it goes out any more."""
    copies = set(session.scalars(select(Instance.sha256).where(Instance.sop_instance_uid == sop_instance_uid)))
    for result in of_study(session, study):
        if not result.withdrawn and copies.intersection(result.job.inputs):
            result.withdrawn = True
            outbox.cancel(session, result, "an image now belongs to another patient or study")
            sent = outbox.possibly_sent(session, result)
            audit.record(session, "withdrawn", study, job=result.job_id, result=result.id, remove=sent)
            for destination, uids in sent.items():
                log.warning(
                    "job %d withdrawn, as an image now belongs to another patient or study: remove %s from %s",
                    result.job_id,
                    " and ".join(uids),
                    destination,
                )
