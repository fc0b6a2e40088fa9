"""What is waiting, and who is there to do it."""

import shutil
from collections import Counter
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from worker.ledger import heartbeats
from worker.ledger.states import MOVES, UNDELIVERED, DeliveryStatus, JobStatus
from worker.ledger.tables import Delivery, Job, now
from worker.router import BACKGROUND_PRIORITY
from worker.settings import Settings

_LONG_WAIT_SECONDS = 900
_GONE = (
    "the settings have no such destination. Put it back, or run `wetread destinations rename {0} NEW` "
    "or `wetread destinations drop {0}`"
)


@dataclass
class Backlog:
    routed: bool = False
    workers: int = 0
    queued: int = 0
    running: int = 0
    oldest_seconds: float = 0
    """Of the live jobs that are queued. Trials and pulled studies may wait as long as it takes."""
    setback: str | None = None
    """Why one of those that are queued was put back."""


@dataclass
class Outbox:
    pending: int = 0
    parked: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Standing:
    models: dict[str, Backlog]
    destinations: dict[str, Outbox]
    free_bytes: int
    reserve_bytes: int

    def problems(self) -> list[str]:
        found = [
            f"{model} has {'a route' if one.routed else 'jobs'} but no live worker"
            for model, one in self.models.items()
            if not one.workers
        ]
        for model, one in self.models.items():
            if one.workers and one.oldest_seconds > _LONG_WAIT_SECONDS:
                found.append(f"a {model} job has waited for {one.oldest_seconds / 60:.0f} minutes")
            if one.setback:
                found.append(f"a {model} job was put back: {one.setback}")
        for name, outbox in self.destinations.items():
            if outbox.error:
                found.append(f"{name}: {outbox.pending} object(s) waiting and {outbox.parked} parked: {outbox.error}")
        return found + ["the disk is full, so objects are refused"] * (self.free_bytes <= self.reserve_bytes)


def standing(session: Session, settings: Settings, routed: set[str]) -> Standing:
    models = {model: Backlog(routed=True) for model in sorted(routed)}
    oldest = func.min(Job.created_at).filter(Job.priority < BACKGROUND_PRIORITY)
    unfinished = select(Job.model, Job.status, func.count(), oldest, func.max(Job.reason)).where(Job.status.in_(MOVES))
    for model, status, count, since, reason in session.execute(unfinished.group_by(Job.model, Job.status)):
        setattr(backlog := models.setdefault(str(model), Backlog()), status, count)
        if status == JobStatus.QUEUED:
            backlog.setback = reason
        if status == JobStatus.QUEUED and since:
            backlog.oldest_seconds = round((now() - since).total_seconds(), 1)
    for model, count in Counter(heartbeats.attended(session)).items():
        if model in models:
            models[model].workers = count
    outboxes = {name: Outbox() for name in settings.wanted}
    waiting = select(Delivery.destination, Delivery.status, func.count(), func.max(Delivery.error))
    waiting = waiting.where(Delivery.status.in_(UNDELIVERED)).group_by(Delivery.destination, Delivery.status)
    for name, status, count, error in session.execute(waiting):
        outbox = outboxes.setdefault(name, Outbox(error=_GONE.format(name)))
        setattr(outbox, DeliveryStatus(status), count)
        outbox.error = outbox.error or error
    return Standing(models, outboxes, shutil.disk_usage(settings.data_dir).free, settings.listener.reserve_bytes)
