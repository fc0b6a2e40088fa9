"""Whether a job has anything new to say, or the result before it stands."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_node.dataset.cleaning import demographics
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError
from dicom_node.results.report import Report
from models.bundle import registry
from worker.db.states import JobStatus
from worker.db.tables import Job, Result
from worker.delivery import outbox
from worker.inference.pipeline import StudyReading
from worker.jobs import results
from worker.routing.deployments import Deployment
from worker.storage.local import DataFolder


@dataclass(frozen=True)
class StandingResult:
    """A result that stands, and how the job ends that found so."""

    result: Result
    status: JobStatus
    reason: str


def standing_result(session: Session, folder: DataFolder, job: Job, reading: StudyReading) -> StandingResult | None:
    """None if the job is to make a new result."""
    previous, report = results.latest(session, job.study_id, job.deployment), reading.report
    if previous is None or previous.withdrawn:
        return None
    pruned = bool(results.of_pruned(session, job))
    if pruned and report.status != "done" and previous.job.status == JobStatus.DONE:
        # "Not read" must not replace scores that cannot be made again. A failure can still be retried.
        status = JobStatus.FAILED if report.status == "failed" else JobStatus.UNCHANGED
        return StandingResult(
            previous, status, f"{report.reason}; the result of job {previous.job_id}, now pruned, stands"
        )
    if _only_repeats(session, job, report, previous, pruned) or _says_the_same(folder, job, reading, previous):
        return StandingResult(previous, JobStatus.UNCHANGED, f"the model's inputs are those of job {previous.job_id}")
    return None


def _only_repeats(session: Session, job: Job, report: Report, previous: Result, pruned: bool) -> bool:
    """Whether the job has only files that were read before. They make no new result, even after an upgrade.

    There are exceptions: a failed image that is now read, and a result of another bundle, which may neither go to a new
    destination nor stay behind as the draft of a newer one.
    """
    seen = _files_seen(session, job, since=_first_referred_to(session, job) if pruned else previous.job_id)
    failed = results.failed_images(session, previous)
    mended = any(image.status != "failed" and image.header.sop_instance_uid in failed for image in report.images)
    if mended or not seen.issuperset(job.inputs):
        return False
    if pruned or _bundles(job) == _bundles(previous.job):
        return True
    served = {*previous.job.destinations, *(delivery.destination for delivery in outbox.of_result(session, previous))}
    return served.issuperset(job.destinations) and not _classified_since(session, job, previous)


def _first_referred_to(session: Session, job: Job) -> int:
    """The job of the oldest result that still speaks for pruned images: the first since any was withdrawn."""
    newest_first = reversed(results.history(session, job.study_id, job.deployment))
    return min(result.job_id for result in takewhile(lambda result: not result.withdrawn, newest_first))


def _files_seen(session: Session, job: Job, since: int) -> set[str]:
    """The inputs of the deployment's jobs, from number `since`, that made a result or found that one stood."""
    query = select(Job.inputs).outerjoin(Result).where(Job.of(job.study_id, job.deployment), Job.id >= since)
    concluded = session.scalars(query.where(Result.id.is_not(None) | (Job.status == JobStatus.UNCHANGED)))
    return {sha256 for inputs in concluded for sha256 in inputs}


def _classified_since(session: Session, draft: Job, previous: Result) -> bool:
    classifier = registry.task(draft.deployment.model).classifier
    newest = results.latest(session, draft.study_id, Deployment(classifier)) if classifier else None
    return newest is not None and newest.id > previous.id


def _says_the_same(folder: DataFolder, job: Job, reading: StudyReading, previous: Result) -> bool:
    """Whether the same bundles had the same pictures, and the result would name the patient and the order as before.

    Those are taken from the stored report, since even a hash of a name must not be kept where it cannot be erased.
    """
    if (reading.fingerprint, _bundles(job)) != (previous.fingerprint, _bundles(previous.job)):
        return False
    with suppress(FileNotFoundError, UnreadableError):
        stored = Header.read(folder.report(previous.documents[0]["sha256"]))
        return demographics(stored) == demographics(reading.report.source)
    return False


def _bundles(job: Job) -> Sequence[str | None]:
    return job.bundle, job.classifier
