"""The end of a job: its result is committed, or the result before it is found to be still current."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy.orm import Session

from dicom_node.results.build import build_objects
from dicom_node.results.document import to_json
from dicom_node.results.kinds import REPORTS, ObjectKind
from dicom_node.results.report import Reference, Report
from worker.audit.events import Provenance
from worker.db import result_queries
from worker.db.database import Database
from worker.db.states import DeliveryStatus, JobStatus
from worker.db.tables import Job, Result
from worker.delivery import outbox
from worker.inference import reports, timing
from worker.inference.pipeline import StudyReading
from worker.jobs import results
from worker.jobs.queue import leases, transitions
from worker.jobs.unchanged import Unchanged, find_unchanged
from worker.storage.journal import Files, Journal

log = logging.getLogger(__name__)


def commit(journal: Journal, claimed: Job, reading: StudyReading, provenance: Provenance) -> None:
    """Store a job's result, with its outbox rows and its audit record, in one transaction.

    Nothing is committed unless the claim's lease is still on the job. While it is, no other result can come between.
    """
    report, folder = reading.report, journal.folder
    if not claimed.is_first:
        with journal.database.read() as session:
            pruned = len(result_queries.of_pruned(session, claimed))
            unchanged = find_unchanged(session, folder, claimed, reading, bool(pruned))
            report = report if unchanged else _with_history(session, claimed, report, pruned)
        if unchanged:
            _keep_current(journal.database, claimed, unchanged)
            return

    with timing.timed("write"):
        document = to_json(report)
        objects = build_objects(report, {kind for kinds in claimed.destinations.values() for kind in kinds})
        entries = [outbox.entry_for(one) for one in objects]
    document_sha256 = hashlib.sha256(document).hexdigest()
    result = Result(
        fingerprint=reading.fingerprint,
        findings=reports.findings_as_json(report),
        document_sha256=document_sha256,
        objects=entries,
    )
    files = Files(reports={entry["sha256"]: claimed.id for entry in entries}, documents={document_sha256: claimed.id})
    contents = {folder.report(entry["sha256"]): one.content for entry, one in zip(entries, objects, strict=True)}
    contents[folder.result_document(document_sha256)] = document
    with journal.adding(files, contents, claimed.study.study_uid) as session:
        job = leases.still_held(session, claimed)
        if job is None:
            log.info("job %d is no longer this worker's: its result is dropped", claimed.id)
            journal.discard(files)
            return
        job.move(JobStatus(report.status), report.reason)
        results.add(session, job, result, provenance, timing.so_far())
    log.info("job %d %s%s", job.id, job.status, f": {job.reason}" if job.reason else "")


def _keep_current(database: Database, claimed: Job, unchanged: Unchanged) -> None:
    """End the job with no new result. The current one goes to any new destination, and drafts must agree with it."""
    with database.write_studies(claimed.study.study_uid) as session:
        if job := leases.still_held(session, claimed):
            result = session.get_one(Result, unchanged.result.id)
            transitions.end(session, job, unchanged.status, unchanged.reason, current=result)
            outbox.add(session, result, job.destinations)
            for draft in transitions.unfinished(session, job.study):
                if draft.classifier == job.bundle and not job.trial:
                    draft.classifier = result.job.bundle
            log.info("job %d %s", job.id, job.status)


def _with_history(session: Session, job: Job, report: Report, pruned: int) -> Report:
    """The report, with the SRs that it replaces and with the number of images that were pruned."""
    earlier = result_queries.history(session, job.study_id, job.deployment)
    replaces = {kind: named for kind in REPORTS if (named := list(_predecessors(session, earlier, kind)))}
    return replace(report, replaces=replaces, pruned=pruned)


def _predecessors(session: Session, earlier: Sequence[Result], kind: ObjectKind) -> Iterator[Reference]:
    """The last SR of a kind. If a destination never got that one, also those before it, which it may still hold."""
    for result in reversed(earlier):
        for entry in result.objects:
            if entry["kind"] == kind:
                yield Reference(entry["sop_class_uid"], entry["sop_instance_uid"], entry["series_uid"])
                deliveries = [delivery for delivery in outbox.of_result(session, result) if delivery.kind == kind]
                if all(delivery.status == DeliveryStatus.DELIVERED for delivery in deliveries):
                    return
