"""The end of a job: from what was read to a committed result, or to the finding that nothing has changed."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy.orm import Session

from dicom_node.results.build import build_objects
from dicom_node.results.kinds import REPORTS, ObjectKind
from dicom_node.results.report import Reference, Report
from worker import actors
from worker.audit import chain
from worker.db.database import Database
from worker.db.states import DeliveryStatus, JobStatus
from worker.db.tables import Job, Result
from worker.delivery import outbox
from worker.inference import reports, timing
from worker.inference.pipeline import StudyReading
from worker.inference.provenance import Provenance
from worker.jobs import results
from worker.jobs.queue import leases, transitions
from worker.jobs.unchanged import StandingResult, standing_result
from worker.storage import atomic
from worker.storage.journal import Files, Journal

log = logging.getLogger(__name__)


def commit(journal: Journal, claimed: Job, reading: StudyReading, provenance: Provenance) -> None:
    """Commits nothing unless the claim's lease is still on the job. While it is, no other result can come between."""
    with journal.database.read() as session:
        standing = standing_result(session, journal.folder, claimed, reading)
        report = reading.report if standing else _in_context(session, claimed, reading.report)
    if standing:
        _leave_standing(journal.database, claimed, standing)
        return

    with timing.timed("write"):
        documents = build_objects(report)
        listed = list(map(results.listing, documents))
    provenance = provenance | {"worker": actors.process(), "attempt": claimed.attempts, "seconds": timing.so_far()}
    with journal.adding(Files(reports={one["sha256"]: claimed.id for one in listed})) as session:
        if (job := leases.still_held(session, claimed)) is None:
            log.info("job %d is no longer this worker's: its result is dropped", claimed.id)
            return
        for one, document in zip(listed, documents, strict=True):
            atomic.write(journal.folder.report(one["sha256"]), document.content)
        job.move(JobStatus(report.status), report.reason)
        results.add(session, job, reading.fingerprint, reports.findings_as_json(report), listed, provenance)
    log.info("job %d %s%s", job.id, job.status, f": {job.reason}" if job.reason else "")


def _leave_standing(database: Database, claimed: Job, standing: StandingResult) -> None:
    """The result that stands goes to any destination that it was not yet meant for, and drafts are held to it."""
    with database.write() as session:
        if job := leases.still_held(session, claimed):
            result = session.get_one(Result, standing.result.id)
            job.move(standing.status, standing.reason)
            chain.record(session, job.status, job.study, job=job.id, result=result.id, reason=job.reason)
            outbox.add(session, result, job.destinations)
            for draft in transitions.unfinished(session, job.study):
                if draft.classifier == job.bundle and not job.trial:
                    draft.classifier = result.job.bundle
            log.info("job %d %s", job.id, job.status)


def _in_context(session: Session, job: Job, report: Report) -> Report:
    """The report, with what it replaces and what is known of the images that were pruned."""
    pruned = results.of_pruned(session, job)
    flags = [finding["label"] for result in pruned if result for finding in result.findings if finding["flagged"]]
    earlier = results.history(session, job.study_id, job.deployment)
    replaces = {kind: named for kind in REPORTS if (named := list(_predecessors(session, earlier, kind)))}
    return replace(report, replaces=replaces, pruned=len(pruned), pruned_flags=sorted(set(flags)))


def _predecessors(session: Session, earlier: Sequence[Result], kind: ObjectKind) -> Iterator[Reference]:
    """The last document of a kind and, if some destination never got it, those before it, which that one may hold."""
    for result in reversed(earlier):
        for document in (document for document in result.documents if document["kind"] == kind):
            yield Reference(document["sop_class_uid"], document["sop_instance_uid"], document["series_uid"])
            deliveries = (delivery for delivery in outbox.of_result(session, result) if delivery.kind == kind)
            if all(delivery.status == DeliveryStatus.DELIVERED for delivery in deliveries):
                return
