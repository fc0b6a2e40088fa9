"""A snapshot of what is waiting, and of who is there to do it."""

import shutil
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from worker.db.states import UNDELIVERED, UNFINISHED, DeliveryStatus, JobStatus
from worker.db.tables import AuditRecord, ConsoleFault, Delivery, Job, Result, Study, now
from worker.delivery import commitment
from worker.intake.catch_up.found import CatchUpState, state_of
from worker.intake.records import erasures
from worker.jobs.queue import heartbeats
from worker.monitoring import disk
from worker.routing.router import BACKGROUND_PRIORITY, missing_bundles
from worker.settings import Settings
from worker.storage import scrubbing

_GONE = (
    "the settings have no such destination. Put it back, or run `wetread destinations rename {0} NEW` "
    "or `wetread destinations drop {0}`"
)


@dataclass
class Backlog:
    """One model's unfinished jobs, and its live workers."""

    routed: bool = False
    workers: int = 0
    queued: int = 0
    running: int = 0
    oldest_seconds: float = 0
    """The age of the oldest queued live job. Trials and pulled studies may wait for as long as it takes."""
    oldest_running_seconds: float = 0
    """The age of the oldest running live job, counted from when it was queued."""
    lapsed_seconds: float = 0
    """The time since a job's lease ran out, if the job has not been queued again."""
    idle_seconds: float = 0
    """For how long jobs have been due, of any priority, while no job of any model ran."""
    setback: str | None = None
    """The reason why one of the queued jobs was put back."""


@dataclass
class Outbox:
    """One destination's undelivered objects."""

    pending: int = 0
    parked: int = 0
    oldest_seconds: float = 0
    """The age of the oldest pending object."""
    error: str | None = None
    uncommitted: int = 0
    """The delivered objects whose Storage Commitment is overdue."""
    uncommitted_seconds: float = 0


@dataclass(frozen=True)
class OpenStudies:
    """The studies that have not been closed into jobs yet."""

    count: int
    oldest_seconds: float
    overdue_seconds: float
    """The time since a study's quiet time ended, if the study has not been closed."""


@dataclass(frozen=True)
class Snapshot:
    """The facts by which health is judged. The fields are keys of `wetread status --json`."""

    models: dict[str, Backlog]
    destinations: dict[str, Outbox]
    catch_up: dict[str, CatchUpState]
    """For each destination that has `catch_up`."""
    open_studies: OpenStudies
    oldest_recall_seconds: float
    """The age of the oldest rejection note that is still to be made."""
    missing_bundles: dict[str, str]
    """For each route whose bundle cannot be found, the cause."""
    console_faults: list[str]
    unscrubbed: bool
    returned_studies: list[str]
    """The UIDs of the erased studies that have been sent again, and wait for an operator's decision."""
    free_bytes: int
    reserve_bytes: int
    daily_growth_bytes: int
    days_left: float | None
    """The days until objects are refused, at that growth. None if the disk is not filling."""


def take_snapshot(session: Session, settings: Settings, routed: set[str]) -> Snapshot:
    """Gather the facts. `routed` are the models that have a route, and so need a worker."""
    still_open = select(func.count(), func.min(Study.opened_at), func.min(Study.quiet_at))
    count, opened_at, quiet_at = session.execute(still_open.where(Study.is_open())).one()
    free, growth = shutil.disk_usage(settings.data_dir).free, disk.daily_growth(session, settings)
    return Snapshot(
        models=_backlogs(session, routed),
        destinations=_outboxes(session, settings),
        catch_up={one.name: state_of(session, one) for one in settings.destinations if one.catch_up},
        open_studies=OpenStudies(count, _age(opened_at), _age(quiet_at)),
        oldest_recall_seconds=_age(
            session.scalar(select(func.min(Result.retraction_since)).where(Result.retraction > ""))
        ),
        missing_bundles=missing_bundles(settings.routes_in_force, settings.models),
        console_faults=list(session.scalars(select(ConsoleFault.text).where(ConsoleFault.until > now()).distinct())),
        unscrubbed=bool(scrubbing.unscrubbed(session)),
        returned_studies=[str(study.study_uid) for _, study in erasures.undecided(session)],
        free_bytes=free,
        reserve_bytes=settings.listener.reserve_bytes,
        daily_growth_bytes=growth,
        days_left=disk.days_left(free - settings.listener.reserve_bytes, growth),
    )


def _backlogs(session: Session, routed: set[str]) -> dict[str, Backlog]:
    models = {model: Backlog(routed=True) for model in sorted(routed)}
    oldest = func.min(Job.created_at).filter(Job.priority < BACKGROUND_PRIORITY)
    unfinished = select(Job.model, Job.status, func.count(), oldest, func.min(Job.due_at), func.max(Job.reason))
    groups = session.execute(unfinished.where(Job.status.in_(UNFINISHED)).group_by(Job.model, Job.status)).all()
    all_queued = {group.status for group in groups} == {JobStatus.QUEUED}
    idle_seconds = _seconds_since_a_job_ended(session) if all_queued else 0
    for model, status, count, created_at, due_at, reason in groups:
        backlog = models.setdefault(str(model), Backlog())
        if status == JobStatus.QUEUED:
            backlog.queued, backlog.oldest_seconds, backlog.setback = count, _age(created_at), reason
            backlog.idle_seconds = min(_age(due_at), idle_seconds)
        else:
            backlog.running, backlog.oldest_running_seconds = count, _age(created_at)
            backlog.lapsed_seconds = _age(due_at)
    for model, count in Counter(heartbeats.attended(session)).items():
        if model in models:
            models[model].workers = count
    return models


def _seconds_since_a_job_ended(session: Session) -> float:
    ends = (
        select(AuditRecord.at)
        .where(AuditRecord.kind.in_(("result", JobStatus.UNCHANGED)))
        .order_by(AuditRecord.id.desc())
    )
    last = session.scalar(ends.limit(1))
    return _age(datetime.fromisoformat(last)) if last else float("inf")


def _outboxes(session: Session, settings: Settings) -> dict[str, Outbox]:
    outboxes = {name: Outbox() for name in settings.wanted_objects}
    group = (Delivery.destination, Delivery.status)
    waiting = select(*group, func.count(), func.min(Delivery.queued_at), func.max(Delivery.error)).group_by(*group)
    for name, status, count, queued_at, error in session.execute(waiting.where(Delivery.status.in_(UNDELIVERED))):
        outbox = outboxes.setdefault(name, Outbox(error=_GONE.format(name)))
        outbox.error = outbox.error or error
        if status == DeliveryStatus.PENDING:
            outbox.pending, outbox.oldest_seconds = count, _age(queued_at)
        else:
            outbox.parked = count
    for destination in settings.destinations:
        if destination.storage_commitment:
            outbox, overdue = outboxes[destination.name], commitment.overdue(session, destination)
            outbox.uncommitted, outbox.uncommitted_seconds = overdue.objects, _age(overdue.oldest)
    return outboxes


def _age(moment: datetime | None) -> float:
    """The seconds since a moment. It is 0 for a moment that is missing or still to come."""
    return max(round((now() - moment).total_seconds(), 1), 0) if moment else 0
