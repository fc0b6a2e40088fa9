"""Deciding whether a job has anything new to say, or the result before it stays current."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_node.dataset.cleaning import demographics
from dicom_node.errors import UnreadableError
from dicom_node.results.report import Report
from models.bundle import registry
from worker.db import result_queries
from worker.db.states import JobStatus
from worker.db.tables import Job, Result
from worker.delivery import outbox
from worker.inference.pipeline import StudyReading
from worker.jobs import results
from worker.routing.deployments import Deployment
from worker.storage.local import DataFolder


@dataclass(frozen=True)
class Unchanged:
    """An earlier result that stays current, and how the job that found this ends."""

    result: Result
    status: JobStatus
    reason: str


def find_unchanged(
    session: Session, folder: DataFolder, job: Job, reading: StudyReading, pruned: bool
) -> Unchanged | None:
    """The earlier result that stays current, or None if the job must make a new one. `pruned`: it lacks an image."""
    previous, report = result_queries.latest(session, job.study_id, job.deployment), reading.report
    if previous is None or previous.withdrawn:
        return None
    if pruned and report.status != "done" and previous.job.status == JobStatus.DONE:
        # "Not read" must not replace scores that cannot be made again. A failure can still be retried.
        status = JobStatus.FAILED if report.status == "failed" else JobStatus.UNCHANGED
        return Unchanged(previous, status, f"{report.reason}; the result of job {previous.job_id}, now pruned, stands")
    if _only_repeats(session, job, report, previous, pruned) or _says_the_same(folder, job, reading, previous):
        return Unchanged(previous, JobStatus.UNCHANGED, f"the model's inputs are those of job {previous.job_id}")
    return None


def _only_repeats(session: Session, job: Job, report: Report, previous: Result, pruned: bool) -> bool:
    """Whether the job has only files that were read before. Those make no new result, even after an upgrade.

    There are exceptions. An image that failed may be read now. And a result of another bundle may neither go to a new
    destination, nor stay as the draft of a newer classifier's result, nor stay once an operator has asked for a reread.
    """
    seen = _files_seen(session, job, since=_first_referred_to(session, job) if pruned else previous.job_id)
    failed = results.failed_images(session, previous)
    mended = any(image.status != "failed" and image.header.sop_instance_uid in failed for image in report.images)
    if mended or not seen.issuperset(job.inputs):
        return False
    if pruned or job.reading_setup == previous.job.reading_setup:
        return True
    if _reread_since(session, job, previous):
        return False
    served = {*previous.job.destinations, *(delivery.destination for delivery in outbox.of_result(session, previous))}
    return served.issuperset(job.destinations) and not _classified_since(session, job, previous)


def _reread_since(session: Session, job: Job, previous: Result) -> bool:
    """Whether this job is a reread, or has taken the place of one."""
    later = select(Job.id).where(Job.of(job.study_id, job.deployment), Job.id > previous.job_id, Job.reread)
    return job.reread or session.scalar(later.where(Job.status == JobStatus.SUPERSEDED).limit(1)) is not None


def _first_referred_to(session: Session, job: Job) -> int:
    """The job of the oldest result that still counts for pruned images: the first since any was withdrawn."""
    newest_first = reversed(result_queries.history(session, job.study_id, job.deployment))
    return min(result.job_id for result in takewhile(lambda result: not result.withdrawn, newest_first))


def _files_seen(session: Session, job: Job, since: int) -> set[str]:
    """The inputs of the deployment's jobs, from number `since` on, that made a result or kept the current one."""
    query = select(Job.inputs).outerjoin(Result).where(Job.of(job.study_id, job.deployment), Job.id >= since)
    concluded = session.scalars(query.where(Result.id.is_not(None) | (Job.status == JobStatus.UNCHANGED)))
    return {sha256 for inputs in concluded for sha256 in inputs}


def _classified_since(session: Session, draft: Job, previous: Result) -> bool:
    """Whether the job writes a draft, and its classifier has made a result since the previous draft."""
    classifier = registry.task(draft.deployment.model).classifier
    newest = result_queries.latest(session, draft.study_id, Deployment(classifier)) if classifier else None
    return newest is not None and newest.id > previous.id


def _says_the_same(folder: DataFolder, job: Job, reading: StudyReading, previous: Result) -> bool:
    """Whether the same bundles got the same pictures, and the patient and the order are named as before.

    The names are taken from the stored result, since even a hash of a name must not be kept where it cannot be erased.
    """
    if (reading.fingerprint, job.reading_setup) != (previous.fingerprint, previous.job.reading_setup):
        return False
    with suppress(FileNotFoundError, UnreadableError):
        return demographics(folder.filed_under(previous)) == demographics(reading.report.source)
    return False
