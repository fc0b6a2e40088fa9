"""One current result for each study, patient and model."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_node.rejections import RETENTION
from dicom_node.results.document import Document
from worker.ledger import audit, outbox
from worker.ledger.states import JobStatus
from worker.ledger.tables import Instance, Job, Result, Study

log = logging.getLogger(__name__)


def latest(session: Session, job: Job) -> Result | None:
    query = select(Result).join(Job).where(Job.study_id == job.study_id, Job.model == job.model)
    return max(session.scalars(query), key=lambda result: result.id, default=None)


def of_job(session: Session, job_id: int) -> Result | None:
    return session.scalar(select(Result).where(Result.job_id == job_id))


def of_study(session: Session, study: Study) -> Sequence[Result]:
    return session.scalars(select(Result).join(Job).where(Job.study == study).order_by(Result.id)).all()


def classified_for(session: Session, draft: Job) -> dict[str, Any] | None:
    """The record of the result that a draft's classifier made from the same images, if there is one."""
    for event in reversed(audit.about(session, draft.study_id, "result")):
        proof = json.loads(event.body)
        same = (proof["bundle"]["sha256"], [image["sha256"] for image in proof["images"]]) == (
            draft.classifier,
            draft.inputs,
        )
        if same and event.hash == audit.hash_of(event) and proof["status"] != JobStatus.FAILED:
            return dict(proof)
    return None


def listing(document: Document) -> dict[str, str]:
    return {"kind": document.kind, "sha256": hashlib.sha256(document.content).hexdigest(), **asdict(document.reference)}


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


def withdraw(session: Session, study: Study, sop_instance_uid: str | None, title: str, cause: str) -> None:
    """Nothing that rests on this image goes out any more, and what went is recalled by a note of that title."""
    copies = set(session.scalars(select(Instance.sha256).where(Instance.sop_instance_uid == sop_instance_uid)))
    for result in of_study(session, study):
        if not result.withdrawn and copies.intersection(result.job.inputs):
            outbox.cancel(session, result, cause)
            sent = outbox.possibly_sent(session, result)
            # An archive that is deleting an old study would get it back with our note.
            result.withdrawn, result.recall = True, title if sent and title != RETENTION else None
            audit.record(session, "withdrawn", study, job=result.job_id, result=result.id, reason=cause, remove=sent)
            for name, uids in sent.items():
                log.warning(
                    "job %d withdrawn, as %s: remove %s from %s", result.job_id, cause, " and ".join(uids), name
                )
