"""The end of a job: from what was read to a committed result, or to the finding that nothing has changed."""

import hashlib
import logging
import platform
from dataclasses import asdict, replace
from importlib.metadata import version

from dicom_node.sr.report import Reference
from models.bundles import Bundle
from worker import durable
from worker.data_folder import DataFolder
from worker.ledger import audit, jobs, results
from worker.ledger.database import Ledger
from worker.ledger.states import JobStatus
from worker.ledger.tables import Job, Result
from worker.reading import reports
from worker.reading.panel import Panel, StudyReading

log = logging.getLogger(__name__)

_SOFTWARE = {"python": platform.python_version()} | {
    name: version(name)
    for name in ("wetread", "torch", "timm", "numpy", "pillow", "pydicom", "imagecodecs", "highdicom")
}


def conclude(ledger: Ledger, folder: DataFolder, claimed: Job, panel: Panel, reading: StudyReading) -> None:
    """Commits nothing unless the claim's lease is still on the job. While it is, no other result can come between."""
    fingerprint = reading.fingerprint
    with ledger.read() as session:
        previous = results.latest(session, claimed)
    if previous and previous.fingerprint == fingerprint and not previous.withdrawn:
        _unchanged(ledger, claimed, previous)
        return

    report = replace(reading.report, replaces=_references(previous) if previous else ())
    documents = {hashlib.sha256(item.content).hexdigest(): item for item in reports.documents_of(report)}
    listed = [{"kind": item.kind, "sha256": sha256, **asdict(item.reference)} for sha256, item in documents.items()]
    with ledger.write() as session:
        if (job := jobs.still_held(session, claimed)) is None:
            log.info("job %d is no longer this worker's: its result is dropped", claimed.id)
            return
        for sha256, document in documents.items():
            durable.write(folder.report(sha256), document.content)
        job.move(JobStatus(report.status), report.reason)
        results.add(session, job, fingerprint, reports.findings_as_json(report), listed, _proof(job, panel, reading))
    log.info("job %d %s%s", job.id, job.status, f": {job.reason}" if job.reason else "")


def _unchanged(ledger: Ledger, claimed: Job, previous: Result) -> None:
    with ledger.write() as session:
        if job := jobs.still_held(session, claimed):
            job.move(JobStatus.UNCHANGED, f"the model's inputs are those of job {previous.job_id}")
            audit.record(session, job.status, job.study, job=job.id, result=previous.id)
            log.info("job %d unchanged", job.id)


def _references(result: Result) -> list[Reference]:
    return [Reference(item["sop_class_uid"], item["sop_instance_uid"], item["series_uid"]) for item in result.documents]


def _proof(job: Job, panel: Panel, reading: StudyReading) -> dict[str, object]:
    """All that it takes to compute the scores and the draft again."""
    reader = panel.reader
    return {
        **_identity((panel.drafter or reader).bundle),
        **({"classifier": _identity(reader.bundle), "draft": reading.report.draft} if panel.drafter else {}),
        "thresholds": {label.name: label.threshold for label in reader.manifest.labels},
        "software": _SOFTWARE,
        "device": reader.device_name,
        "precision": reader.precision,
        "images": [{"sha256": sha256, **one.as_json()} for sha256, one in zip(job.inputs, reading.images, strict=True)],
    }


def _identity(bundle: Bundle) -> dict[str, object]:
    return {
        "bundle": {"name": bundle.manifest.name, "sha256": bundle.digest},
        "backbone": bundle.manifest.backbone.model_dump(),
        "preprocessing": bundle.manifest.preprocessing.model_dump(),
    }
