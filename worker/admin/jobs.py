"""What an operator can do to a job and its deliveries. Each returns what it did, in words."""

from collections.abc import Collection, Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.audit import chain
from worker.db.states import MOVES, DeliveryStatus, JobStatus
from worker.db.tables import Delivery, Instance, Job, Result, now
from worker.delivery import outbox
from worker.errors import SettingsError
from worker.jobs import results
from worker.jobs.queue import transitions


def retry(session: Session, job_id: int, operator: str) -> str:
    """A job that has ended stays as it is, and a new one gets its terms."""
    job = _find(session, job_id)
    if job.status not in (JobStatus.QUEUED, JobStatus.FAILED, JobStatus.CANCELLED) or job.model is None:
        raise SettingsError(f"job {job_id} is {job.status}: only a model's queued, failed or cancelled job is retried")
    if cause := _overtaken(session, job):
        raise SettingsError(f"job {job_id} cannot be retried: {cause}")
    chain.record(session, "ordered", job.study, job=job_id, command="retry", operator=operator)
    if job.status == JobStatus.QUEUED:
        job.due_at = now()
        return f"Job {job_id} no longer waits."
    job.study.revision += 1
    again = Job(status=JobStatus.QUEUED, due_at=now(), **{name: getattr(job, name) for name in transitions.TERMS})
    transitions.add(session, job.study, again)
    return f"Job {job_id} is queued again as job {again.id}."


def cancel(session: Session, job_id: int, operator: str) -> str:
    job, result = _find(session, job_id), results.of_job(session, job_id)
    chain.record(session, "ordered", job.study, job=job_id, command="cancel", operator=operator)
    if job.status in MOVES:
        transitions.call_off(session, job, JobStatus.CANCELLED, "an operator cancelled it")
        return f"Job {job_id} is cancelled. Nothing goes to the PACS for it."
    if result and (count := outbox.cancel(session, result, "an operator cancelled it", notes_too=True)):
        return f"Job {job_id}: {count} undelivered object(s) will not be sent."
    raise SettingsError(f"job {job_id} is {job.status} and has nothing undelivered, so there is nothing to cancel")


def resend(
    session: Session, job_id: int, destinations: Mapping[str, Collection[str]], operator: str, parked: bool = False
) -> str:
    """The stored objects go again. With no destinations, to those that the result was for."""
    job, result = _find(session, job_id), results.of_job(session, job_id)
    # Of a result that no longer stands, only a rejection note can be parked.
    if result is None or (_void(session, result) and not parked):
        raise SettingsError(f"job {job_id} cannot be sent: {_void(session, result) if result else 'it has no result'}")
    outbox.add(session, result, {} if parked else destinations)
    chosen = [
        delivery
        for delivery in outbox.of_result(session, result)
        if (delivery.destination in destinations or not destinations)
        and (delivery.status == DeliveryStatus.PARKED or not parked)
    ]
    if not chosen:
        raise SettingsError(f"job {job_id} was only recorded: say where it should go with --destination")
    for delivery in chosen:
        delivery.status, delivery.due_at, delivery.error = DeliveryStatus.PENDING, now(), None
        delivery.queued_at, delivery.refusals = now(), 0
    names = sorted({delivery.destination for delivery in chosen})
    chain.record(session, "ordered", job.study, job=job_id, command="resend", operator=operator, destinations=names)
    return f"Job {job_id}: {len(chosen)} object(s) will go to {', '.join(names)}."


def with_parked_deliveries(session: Session, destinations: Collection[str]) -> list[int]:
    query = select(Result.job_id).join(Delivery).where(Delivery.status == DeliveryStatus.PARKED).distinct()
    return sorted(session.scalars(query.where(Delivery.destination.in_(destinations)) if destinations else query))


def _find(session: Session, job_id: int) -> Job:
    if (job := session.get(Job, job_id)) is None:
        raise SettingsError(f"there is no job {job_id}")
    return job


def _overtaken(session: Session, job: Job) -> str | None:
    """Why the job's inputs are no longer the study's."""
    later = select(Job).where(Job.of(job.study_id, job.deployment), Job.id > job.id)
    if other := session.scalar(later.where(Job.status != JobStatus.UNCHANGED).limit(1)):
        return f"job {other.id} has taken its place"
    at_hand = session.scalars(select(Instance).where(Instance.study == job.study, Instance.current, ~Instance.pruned))
    if job.study.quiet_at or not set(job.inputs).issubset(one.sha256 for one in at_hand if one.orders):
        return "its images have since been changed, moved or removed"
    return None


def _void(session: Session, result: Result) -> str | None:
    if result.job.trial:
        return "it is a trial's, and nothing of a trial leaves wetread"
    if result.job.study.erased:
        return "its patient was erased"
    if result.withdrawn:
        return "its result was withdrawn"
    latest = results.latest(session, result.job.study_id, result.job.deployment)
    return f"the result of job {latest.job_id} replaces it" if latest and latest is not result else None
