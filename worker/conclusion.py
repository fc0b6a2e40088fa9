"""The end of a job: from what was read to a committed result, or to the finding that nothing has changed."""

import hashlib
import logging
from dataclasses import asdict, replace

from dicom_node.sr.report import Reference
from worker import durable, identity
from worker.custody import Custody, Files
from worker.ledger import audit, instances, leases, results
from worker.ledger.database import Ledger
from worker.ledger.states import JobStatus
from worker.ledger.tables import Job, Result
from worker.reading import reports
from worker.reading.panel import Panel, StudyReading
from worker.reading.proof import proof_of

log = logging.getLogger(__name__)


def conclude(custody: Custody, claimed: Job, panel: Panel, reading: StudyReading) -> None:
    """Commits nothing unless the claim's lease is still on the job. While it is, no other result can come between."""
    fingerprint = reading.fingerprint
    with custody.ledger.read() as session:
        previous, pruned = results.latest(session, claimed), instances.pruned_for(session, claimed)
    if previous and previous.fingerprint == fingerprint and not previous.withdrawn:
        _unchanged(custody.ledger, claimed, previous)
        return

    report = replace(reading.report, replaces=_references(previous) if previous else (), pruned=pruned)
    documents = {hashlib.sha256(item.content).hexdigest(): item for item in reports.documents_of(report)}
    listed = [{"kind": item.kind, "sha256": sha256, **asdict(item.reference)} for sha256, item in documents.items()]
    proof = proof_of(panel, reading, claimed.inputs) | {"worker": identity.process(), "attempt": claimed.attempts}
    with custody.adding(Files(reports=dict.fromkeys(documents, claimed.id))) as session:
        if (job := leases.still_held(session, claimed)) is None:
            log.info("job %d is no longer this worker's: its result is dropped", claimed.id)
            return
        for sha256, document in documents.items():
            durable.write(custody.folder.report(sha256), document.content)
        job.move(JobStatus(report.status), report.reason)
        results.add(session, job, fingerprint, reports.findings_as_json(report), listed, proof)
    log.info("job %d %s%s", job.id, job.status, f": {job.reason}" if job.reason else "")


def _unchanged(ledger: Ledger, claimed: Job, previous: Result) -> None:
    with ledger.write() as session:
        if job := leases.still_held(session, claimed):
            job.move(JobStatus.UNCHANGED, f"the model's inputs are those of job {previous.job_id}")
            audit.record(session, job.status, job.study, job=job.id, result=previous.id, reason=job.reason)
            log.info("job %d unchanged", job.id)


def _references(result: Result) -> list[Reference]:
    return [Reference(item["sop_class_uid"], item["sop_instance_uid"], item["series_uid"]) for item in result.documents]
