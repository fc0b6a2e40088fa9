"""The end of a job: from what was read to a committed result, or to the finding that nothing has changed."""

import hashlib
import logging
import platform
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version

from dicom_node.sr.report import Reference
from models.reader import Reader
from worker import durable
from worker.data_folder import DataFolder
from worker.ledger import audit, jobs, results
from worker.ledger.database import Ledger
from worker.ledger.states import JobStatus
from worker.ledger.tables import Job, Result
from worker.reading import reports
from worker.reading.outcomes import ImageReading

log = logging.getLogger(__name__)

_SOFTWARE = {"python": platform.python_version()} | {
    name: version(name)
    for name in ("wetread", "torch", "timm", "numpy", "pillow", "pydicom", "imagecodecs", "highdicom")
}


def conclude(
    ledger: Ledger, folder: DataFolder, claimed: Job, reader: Reader, readings: Sequence[ImageReading]
) -> None:
    """Commits nothing unless the claim's lease is still on the job. While it is, no other result can come between."""
    fingerprint = reports.fingerprint(readings)
    with ledger.read() as session:
        previous = results.latest(session, claimed)
    if previous and previous.fingerprint == fingerprint and not previous.withdrawn:
        _unchanged(ledger, claimed, previous)
        return

    report = replace(reports.report_of(reader.bundle, readings), replaces=_references(previous) if previous else ())
    documents = {hashlib.sha256(item.content).hexdigest(): item for item in reports.documents_of(report)}
    listed = [{"kind": item.kind, "sha256": sha256, **asdict(item.reference)} for sha256, item in documents.items()]
    with ledger.write() as session:
        if (job := jobs.still_held(session, claimed)) is None:
            log.info("job %d is no longer this worker's: its result is dropped", claimed.id)
            return
        for sha256, document in documents.items():
            durable.write(folder.report(sha256), document.content)
        job.move(JobStatus(report.status), report.reason)
        results.add(session, job, fingerprint, reports.findings_as_json(report), listed, _proof(job, reader, readings))
    log.info("job %d %s%s", job.id, job.status, f": {job.reason}" if job.reason else "")


def _unchanged(ledger: Ledger, claimed: Job, previous: Result) -> None:
    with ledger.write() as session:
        if job := jobs.still_held(session, claimed):
            job.move(JobStatus.UNCHANGED, f"the model's inputs are those of job {previous.job_id}")
            audit.record(session, job.status, job.study, job=job.id, result=previous.id)
            log.info("job %d unchanged", job.id)


def _references(result: Result) -> list[Reference]:
    return [Reference(item["sop_class_uid"], item["sop_instance_uid"], item["series_uid"]) for item in result.documents]


def _proof(job: Job, reader: Reader, readings: Sequence[ImageReading]) -> dict[str, object]:
    """All that it takes to compute the scores again."""
    manifest = reader.bundle.manifest
    return {
        "bundle": {"name": manifest.name, "sha256": reader.bundle.digest},
        "backbone": manifest.backbone.model_dump(),
        "preprocessing": manifest.preprocessing.model_dump(),
        "thresholds": {label.name: label.threshold for label in manifest.labels},
        "software": _SOFTWARE,
        "device": reader.device_name,
        "precision": reader.precision,
        "images": [{"sha256": sha256, **image.as_json()} for sha256, image in zip(job.inputs, readings, strict=True)],
    }
