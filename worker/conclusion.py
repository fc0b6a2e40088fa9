"""The end of a job: from what was read to a committed result, or to the finding that nothing has changed."""

import logging
from dataclasses import replace

from dicom_node.results.kinds import Kind
from dicom_node.results.report import Reference
from worker import durable, identity
from worker.custody import Custody, Files
from worker.ledger import audit, instances, leases, outbox, results
from worker.ledger.database import Ledger
from worker.ledger.states import JobStatus
from worker.ledger.tables import Job, Result
from worker.reading import reports, stages
from worker.reading.panel import StudyReading
from worker.reading.proof import Proof

log = logging.getLogger(__name__)


def conclude(custody: Custody, claimed: Job, reading: StudyReading, proof: Proof) -> None:
    """Commits nothing unless the claim's lease is still on the job. While it is, no other result can come between."""
    fingerprint = reading.fingerprint
    with custody.ledger.read() as session:
        previous, pruned = results.latest(session, claimed), instances.pruned_for(session, claimed)
    if previous and previous.fingerprint == fingerprint and not previous.withdrawn:
        _unchanged(custody.ledger, claimed, previous)
        return

    report = replace(reading.report, replaces=_references(previous) if previous else {}, pruned=pruned)
    with stages.timed("write"):
        documents = reports.documents_of(report)
        listed = list(map(results.listing, documents))
    proof = proof | {"worker": identity.process(), "attempt": claimed.attempts, "seconds": stages.so_far()}
    with custody.adding(Files(reports={one["sha256"]: claimed.id for one in listed})) as session:
        if (job := leases.still_held(session, claimed)) is None:
            log.info("job %d is no longer this worker's: its result is dropped", claimed.id)
            return
        for one, document in zip(listed, documents, strict=True):
            durable.write(custody.folder.report(one["sha256"]), document.content)
        job.move(JobStatus(report.status), report.reason)
        results.add(session, job, fingerprint, reports.findings_as_json(report), listed, proof)
    log.info("job %d %s%s", job.id, job.status, f": {job.reason}" if job.reason else "")


def _unchanged(ledger: Ledger, claimed: Job, previous: Result) -> None:
    """The result that stands goes to any destination that it was not yet meant for."""
    with ledger.write() as session:
        if job := leases.still_held(session, claimed):
            job.move(JobStatus.UNCHANGED, f"the model's inputs are those of job {previous.job_id}")
            audit.record(session, job.status, job.study, job=job.id, result=previous.id, reason=job.reason)
            outbox.add(session, session.get_one(Result, previous.id), job.destinations)
            log.info("job %d unchanged", job.id)


def _references(result: Result) -> dict[Kind, Reference]:
    return {
        Kind(item["kind"]): Reference(item["sop_class_uid"], item["sop_instance_uid"], item["series_uid"])
        for item in result.documents
    }
