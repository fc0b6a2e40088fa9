"""One current result for each study, patient and deployment."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session, contains_eager

from dicom_node.dataset.rejections import QUALITY, RETENTION
from dicom_node.results.kinds import REPORTS
from dicom_node.results.objects.common import ResultObject
from worker.audit import chain
from worker.db.states import JobStatus
from worker.db.tables import Instance, Job, Result, Study
from worker.delivery import outbox
from worker.routing.deployments import Deployment

log = logging.getLogger(__name__)


def history(session: Session, study_id: int, deployment: Deployment) -> list[Result]:
    """One deployment's results for one study, oldest first."""
    query = select(Result).join(Job).where(Job.of(study_id, deployment)).options(contains_eager(Result.job))
    return sorted(session.scalars(query), key=lambda result: result.id)


def latest(session: Session, study_id: int, deployment: Deployment) -> Result | None:
    return next(reversed(history(session, study_id, deployment)), None)


def of_pruned(session: Session, job: Job) -> list[Result | None]:
    """For each image that the job lacks only through pruning, the last result that read it and is not withdrawn."""
    pruned = select(Instance).where(Instance.study_id == job.study_id, Instance.current, Instance.pruned)
    found = []
    for instance in session.scalars(pruned).all():
        if job.deployment.key in instance.orders:
            copies = _copies(session, instance.sop_instance_uid)
            standing = [one for one in history(session, job.study_id, job.deployment) if not one.withdrawn]
            found.append(next((one for one in reversed(standing) if copies.intersection(one.job.inputs)), None))
    return found


def of_job(session: Session, job_id: int) -> Result | None:
    return session.scalar(select(Result).where(Result.job_id == job_id))


def of_study(session: Session, study: Study) -> Sequence[Result]:
    return session.scalars(select(Result).join(Job).where(Job.study == study).order_by(Result.id)).all()


def classified_for(session: Session, draft: Job) -> dict[str, Any] | None:
    """The record of the result that a draft's live classifier made from the same images, if there is one."""
    for event in reversed(chain.about(session, draft.study_id, "result")):
        provenance = json.loads(event.body)
        same = (provenance["bundle"]["sha256"], [image["sha256"] for image in provenance["images"]]) == (
            draft.classifier,
            draft.inputs,
        )
        if (
            same
            and event.hash == chain.hash_of(event)
            and provenance["status"] != JobStatus.FAILED
            and not provenance.get("trial")
        ):
            return dict(provenance)
    return None


def failed_images(session: Session, result: Result) -> set[str]:
    """The UIDs of the images that failed when the result was made."""
    records = (json.loads(event.body) for event in chain.about(session, result.job.study_id, "result"))
    images = (image for record in records if record["result"] == result.id for image in record["images"])
    return {image["sop_instance_uid"] for image in images if image["status"] == JobStatus.FAILED}


def listing(document: ResultObject) -> dict[str, str]:
    return {"kind": document.kind, "sha256": hashlib.sha256(document.content).hexdigest(), **asdict(document.reference)}


def add(
    session: Session,
    job: Job,
    fingerprint: str,
    findings: list[Any],
    documents: Sequence[Mapping[str, str]],
    provenance: Mapping[str, object],
) -> None:
    """The result, its outbox rows and its audit record. Those before it are retired."""
    earlier = history(session, job.study_id, job.deployment)
    replaced = earlier[-1] if earlier else None
    result = Result(
        job=job, replaces_id=replaced and replaced.id, fingerprint=fingerprint, findings=findings, documents=documents
    )
    session.add(result)
    session.flush()
    chain.record(
        session,
        "result",
        job.study,
        job=job.id,
        result=result.id,
        replaces=result.replaces_id,
        status=job.status,
        reason=job.reason,
        model=job.model,
        trial=job.trial,
        route=job.route,
        settings_sha256=job.settings_sha256,
        fingerprint=fingerprint,
        findings_sha256=chain.digest(findings),
        documents=documents,
        **provenance,
    )
    # The pictures of pruned images cannot be made again, so they stay.
    kept = of_pruned(session, job) if earlier else []
    for old in earlier:
        if old not in kept:
            _retire(session, old, result)
    outbox.add(session, result, job.destinations)


def withdraw(session: Session, study: Study, sop_instance_uid: str | None, title: str, cause: str) -> None:
    """Nothing that rests on this image goes out any more, and what went is recalled by a note of that title.

    A later result of the same deployment rests on it too: if the image was pruned, that one repeats its flags.
    """
    copies, affected = _copies(session, sop_instance_uid), set[Deployment]()
    for result in of_study(session, study):
        if not result.withdrawn and (copies.intersection(result.job.inputs) or result.job.deployment in affected):
            affected.add(result.job.deployment)
            outbox.cancel(session, result, cause)
            sent = outbox.possibly_sent(session, result)
            # An archive that is deleting an old study would get it back with our note.
            result.withdrawn, result.recall = True, title if sent and title != RETENTION else None
            chain.record(session, "withdrawn", study, job=result.job_id, result=result.id, reason=cause, remove=sent)
            for name, uids in sent.items():
                log.warning(
                    "job %d withdrawn, as %s: remove %s from %s", result.job_id, cause, " and ".join(uids), name
                )


def _retire(session: Session, old: Result, new: Result) -> None:
    """What is unsent of a replaced result is cancelled, and what the new one cannot name as replaced is recalled."""
    outbox.cancel(session, old, "a newer result replaces it")
    if not (old.withdrawn or old.notes) and outbox.possibly_held(session, old, without=succeeded_kinds(new)):
        old.recall = QUALITY


def succeeded_kinds(new: Result) -> set[str]:
    """The kinds of object in which a result names its predecessors. Only an SR has a place for that."""
    return {document["kind"] for document in new.documents}.intersection(REPORTS)


def _copies(session: Session, sop_instance_uid: str | None) -> set[str]:
    return set(session.scalars(select(Instance.sha256).where(Instance.sop_instance_uid == sop_instance_uid)))
