"""The events of the outbox and its destinations."""

from typing import Literal

from worker.audit.events.base import Event, JobEvent


class DeliveryEvent(JobEvent):
    """An object in the outbox was delivered, failed for a new cause, was parked or was cancelled."""

    kind: Literal["delivered", "undelivered", "parked", "cancelled"]
    destination: str
    sop_class_uid: str
    sop_instance_uid: str
    sha256: str
    answer: str | None = None
    reason: str | None = None


class Retracted(JobEvent):
    """A rejection note was made for a destination that may hold a withdrawn or replaced result."""

    kind: Literal["recalled"] = "recalled"
    destination: str
    sha256: str
    sop_instance_uid: str


class DestinationsRenamed(Event):
    """Destinations got new names: by an operator's command or, with no operator, in the settings."""

    kind: Literal["renamed"] = "renamed"
    destinations: dict[str, str]
    operator: str | None


class DestinationsDropped(Event):
    """An operator gave up on destinations that have left the settings."""

    kind: Literal["dropped"] = "dropped"
    destinations: list[str]
    operator: str
