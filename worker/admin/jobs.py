"""The service that lists jobs, and moves on those that are stuck."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from models.bundle import registry
from worker.audit import chain, events
from worker.db import result_queries
from worker.db.job_filter import JobFilter
from worker.db.paging import PAGE_SIZE, Page
from worker.db.states import UNFINISHED, DeliveryStatus, JobStatus
from worker.db.tables import Delivery, Instance, Job, Result, now
from worker.delivery import outbox
from worker.errors import ConflictError, NotFoundError
from worker.intake.reloading import switches
from worker.jobs.queue import transitions
from worker.jobs.queue.listing import JobSummary, list_jobs
from worker.routing.deployments import Deployment
from worker.service import Service

Destinations = Mapping[str, Collection[str]]
"""For each destination, the kinds of object that it takes."""


class JobService(Service):
    """What an operator can do with jobs. A change applies to all of them or to none, and gives a sentence for each."""

    def jobs(self, wanted: JobFilter, after: int = 0, limit: int = PAGE_SIZE) -> Page[JobSummary]:
        """A page of jobs, oldest first."""
        with self.database.read() as session:
            return list_jobs(session, wanted, after, limit)

    def retry(self, numbers: Iterable[int]) -> list[str]:
        """End the wait of queued jobs. A failed or cancelled job stays as it is, and a copy of it is queued."""
        return self._for_each(numbers, self._retry)

    def cancel(self, numbers: Iterable[int]) -> list[str]:
        """Cancel unfinished jobs, or the objects that finished ones have not yet delivered."""
        return self._for_each(numbers, self._cancel)

    def resend(self, numbers: Iterable[int], destinations: Collection[str] = ()) -> list[str]:
        """Queue the stored objects of jobs again: for these destinations or, with none, for their own."""
        return self._for_each(numbers, partial(self._resend, self._known(destinations)))

    def resend_parked(self, destinations: Collection[str] = ()) -> list[str]:
        """Queue every parked object again: of these destinations or, with none, of all."""
        known = self._known(destinations)
        query = select(Result.job_id).join(Delivery).where(Delivery.status == DeliveryStatus.PARKED).distinct()
        if known:
            query = query.where(Delivery.destination.in_(known))
        with self.database.read() as session:
            numbers = sorted(session.scalars(query))
        return self._for_each(numbers, partial(self._resend_parked, known))

    def _for_each(self, numbers: Iterable[int], act: Callable[[Session, Job], str]) -> list[str]:
        with self.database.write() as session:
            return [act(session, _find(session, number)) for number in dict.fromkeys(numbers)]

    def _known(self, names: Collection[str]) -> Destinations:
        if unknown := set(names).difference(self.settings.wanted_objects):
            raise NotFoundError(f"there is no destination {min(unknown)!r} in the settings")
        return {name: self.settings.wanted_objects[name] for name in names}

    def _retry(self, session: Session, job: Job) -> str:
        if job.status not in (JobStatus.QUEUED, JobStatus.FAILED, JobStatus.CANCELLED) or job.model is None:
            raise ConflictError(
                f"job {job.id} is {job.status}: only a model's queued, failed or cancelled job is retried"
            )
        if cause := _why_outdated(session, job):
            raise ConflictError(f"job {job.id} cannot be retried: {cause}")
        chain.append(session, job.study, events.JobCommanded(job=job.id, command="retry", operator=self.actor.name))
        if job.status == JobStatus.QUEUED:
            job.due_at = now()
            return f"Job {job.id} no longer waits."
        job.study.revision += 1
        specification = {name: getattr(job, name) for name in transitions.SPECIFICATION}
        again = Job(status=JobStatus.QUEUED, due_at=now(), **specification)
        _use_present_bundles(session, again, job.study_id)
        transitions.add(session, job.study, again)
        return f"Job {job.id} is queued again as job {again.id}."

    def _cancel(self, session: Session, job: Job) -> str:
        if job.status in UNFINISHED:
            transitions.cancel(session, job, self.actor)
            return f"Job {job.id} is cancelled. Nothing goes to the PACS for it."
        chain.append(session, job.study, events.JobCommanded(job=job.id, command="cancel", operator=self.actor.name))
        result = result_queries.of_job(session, job.id)
        if result and (count := outbox.cancel(session, result, "an operator cancelled it", notes_too=True)):
            return f"Job {job.id}: {count} undelivered object(s) will not be sent."
        raise ConflictError(f"job {job.id} is {job.status} and has nothing undelivered, so there is nothing to cancel")

    def _resend(self, destinations: Destinations, session: Session, job: Job) -> str:
        result = result_queries.of_job(session, job.id)
        if result is None:
            raise ConflictError(f"job {job.id} cannot be sent: it has no result")
        if cause := _why_not_current(session, result):
            raise ConflictError(f"job {job.id} cannot be sent: {cause}")
        outbox.add(session, result, destinations)
        return self._queue_again(session, result, outbox.of_result(session, result), destinations)

    def _resend_parked(self, destinations: Destinations, session: Session, job: Job) -> str:
        """The result need not be current. If it is not, only a rejection note can be parked, and that must go."""
        result = result_queries.of_job(session, job.id)
        assert result is not None
        parked = [one for one in outbox.of_result(session, result) if one.status == DeliveryStatus.PARKED]
        return self._queue_again(session, result, parked, destinations)

    def _queue_again(
        self, session: Session, result: Result, deliveries: list[Delivery], destinations: Destinations
    ) -> str:
        job = result.job
        chosen = [one for one in deliveries if one.destination in destinations or not destinations]
        removed = any(not result.holds(entry["sop_class_uid"]) for entry in result.objects)
        if not chosen and destinations and not removed:
            asked = " or ".join(destinations)
            raise ConflictError(f"job {job.id} has nothing that {asked} takes: see its when_flagged and objects")
        if not chosen and not destinations:
            raise ConflictError(f"job {job.id} was only recorded: say where it should go with --destination")
        stored = [one for one in chosen if result.holds(one.sop_class_uid)]
        if not stored:
            raise ConflictError(f"job {job.id} cannot be sent: retention has removed its pictures")
        for delivery in stored:
            delivery.status, delivery.due_at, delivery.error = DeliveryStatus.PENDING, now(), None
            delivery.queued_at, delivery.refusals = now(), 0
        names = sorted({delivery.destination for delivery in stored})
        event = events.JobCommanded(job=job.id, command="resend", operator=self.actor.name, destinations=names)
        chain.append(session, job.study, event)
        remark = " Retention has removed its pictures." if removed else ""
        return f"Job {job.id}: {len(stored)} object(s) will go to {', '.join(names)}.{remark}"


def _find(session: Session, number: int) -> Job:
    job = session.get(Job, number)
    if job is None:
        raise NotFoundError(f"there is no job {number}")
    return job


def _use_present_bundles(session: Session, job: Job, study_id: int) -> None:
    """Keep a retry from bringing back a bundle that has been switched off since, or a finding that was disabled."""
    lineups, model = switches.served(session), job.deployment.model
    if job.trial or model not in lineups:
        return
    job.bundle, job.disabled_findings = _present(job.bundle, lineups[model]), lineups[model].disabled_findings
    if (classifier := registry.task(model).classifier) and classifier in lineups:
        job.classifier = _present(job.classifier, lineups[classifier])
        standing = result_queries.latest(session, study_id, Deployment(classifier))
        if standing and standing.job.status != JobStatus.FAILED and not standing.withdrawn:
            job.classifier = standing.job.bundle  # A draft must agree with it.


def _present(bundle: str | None, lineup: events.Lineup) -> str | None:
    live = [one.sha256 for one in lineup.live]
    return live[0] if live and bundle not in live else bundle


def _why_outdated(session: Session, job: Job) -> str | None:
    """Why the job's inputs are no longer those of its study, or None."""
    later = select(Job).where(Job.of(job.study_id, job.deployment), Job.id > job.id)
    if other := session.scalar(later.where(Job.status != JobStatus.UNCHANGED).limit(1)):
        return f"job {other.id} has taken its place"
    stored = session.scalars(select(Instance).where(Instance.study == job.study, Instance.current, ~Instance.pruned))
    if job.study.quiet_at or not set(job.inputs).issubset(one.sha256 for one in stored if one.decisions):
        return "its images have since been changed, moved or removed"
    return None


def _why_not_current(session: Session, result: Result) -> str | None:
    """Why the result may not be sent, or None."""
    if result.job.trial:
        return "it is a trial's, and nothing of a trial leaves wetread"
    if result.job.study.erased:
        return "its patient was erased"
    if result.withdrawn:
        return "its result was withdrawn"
    latest = result_queries.latest(session, result.job.study_id, result.job.deployment)
    if latest and latest is not result:
        return f"the result of job {latest.job_id} replaces it"
    return None
