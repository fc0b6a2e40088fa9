"""Recording results, so that each study, patient and deployment has one current result."""

import logging

from sqlalchemy.orm import Session

from dicom_node.dataset.rejections import QUALITY, RETENTION
from worker import actors
from worker.audit import chain, events
from worker.audit.hashing import digest
from worker.db import result_queries
from worker.db.states import JobStatus
from worker.db.tables import Job, Result, Study
from worker.delivery import outbox
from worker.routing.deployments import Deployment

log = logging.getLogger(__name__)


def add(session: Session, job: Job, result: Result, provenance: events.Provenance, seconds: dict[str, float]) -> None:
    """Add a job's result with its audit record and its outbox rows, and retire the results before it."""
    earlier = [] if job.is_first else result_queries.history(session, job.study_id, job.deployment)
    result.job, result.replaces_id = job, earlier[-1].id if earlier else None
    session.add(result)
    session.flush()
    event = events.ResultCommitted(
        job=job.id,
        result=result.id,
        replaces=result.replaces_id,
        status=job.status,
        reason=job.reason,
        model=job.deployment.model,
        trial=job.trial,
        route=job.route,
        settings_sha256=job.settings_sha256,
        fingerprint=result.fingerprint,
        findings_sha256=digest(result.findings),
        document_sha256=result.document_sha256,
        documents=result.objects,
        worker=actors.process_name(),
        attempt=job.attempts,
        seconds=seconds,
        **provenance.model_dump(exclude_unset=True),
    )
    chain.append(session, job.study, event)
    # The pictures of pruned images cannot be made again, so they stay at the destinations.
    kept = result_queries.of_pruned(session, job) if earlier else []
    for old in earlier:
        if old not in kept:
            _retire(session, old, result)
    outbox.add(session, result, job.destinations)


def withdraw(session: Session, study: Study, sop_instance_uid: str | None, title: str, cause: str) -> None:
    """Withdraw every result that rests on an image. What has been sent gets a rejection note with this title.

    A later result of the same deployment rests on the image too: if that was pruned, it repeats the image's flags.
    """
    versions, affected = result_queries.versions_of(session, sop_instance_uid), set[Deployment]()
    for result in result_queries.of_study(session, study):
        rests_on_it = versions.intersection(result.job.inputs) or result.job.deployment in affected
        if rests_on_it and not result.withdrawn:
            affected.add(result.job.deployment)
            _withdraw_one(session, result, title, cause)


def withdraw_for(session: Session, result: Result, actor: actors.Actor) -> None:
    """Withdraw one result because an operator says so."""
    result.withdrawn_by = actor.name
    _withdraw_one(session, result, QUALITY, "an operator withdrew it")


def classified_for(session: Session, draft: Job) -> events.Provenance | None:
    """The record of the result that a draft's live classifier made from the same images, if there is one."""
    for record in reversed(chain.of_study(session, draft.study_id, "result")):
        if chain.is_intact(record):
            event = chain.result_of(record)
            same_work = event.bundle.sha256 == draft.classifier and event.inputs == draft.inputs
            if same_work and event.status != JobStatus.FAILED and not event.trial:
                return event
    return None


def failed_images(session: Session, result: Result) -> set[str]:
    """The SOP Instance UIDs of the images that failed when the result was made."""
    for record in chain.of_study(session, result.job.study_id, "result"):
        if chain.is_intact(record) and (event := chain.result_of(record)).result == result.id:
            return {image["sop_instance_uid"] for image in event.images if image["status"] == JobStatus.FAILED}
    return set()


def _withdraw_one(session: Session, result: Result, title: str, cause: str) -> None:
    outbox.cancel(session, result, cause)
    if title != RETENTION:
        outbox.withdraw_messages(session, result)
    sent = outbox.possibly_sent(session, result)
    result.withdrawn = True
    # An archive that is deleting an old study would get the study back with our note.
    result.retraction = title if sent and title != RETENTION else None
    event = events.Withdrawn(job=result.job_id, result=result.id, reason=cause, remove=sent)
    if result.withdrawn_by:
        event = event.model_copy(update={"operator": result.withdrawn_by})
    chain.append(session, result.job.study, event)
    for destination, uids in sent.items():
        log.warning("job %d withdrawn, as %s: remove %s from %s", result.job_id, cause, " and ".join(uids), destination)


def _retire(session: Session, old: Result, new: Result) -> None:
    """Cancel what is unsent of a replaced result, and retract the objects that the new SRs cannot name as replaced."""
    outbox.cancel(session, old, "a newer result replaces it")
    if not (old.withdrawn or outbox.has_rejection_notes(old)) and outbox.possibly_held(
        session, old, without=new.sr_kinds
    ):
        old.retraction = QUALITY
