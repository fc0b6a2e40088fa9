"""The events of the outbox and its destinations."""

from typing import Literal

from worker.audit.events.base import Event, JobEvent


class DeliveryEvent(JobEvent):
    """An object in the outbox was delivered, failed for a new cause, was parked or was cancelled.

    A message has its kind in place of a class, and its control ID in place of a UID. It has no SHA-256 until it is
    composed.
    """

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


class MessageComposed(JobEvent):
    """A message about a result was composed and stored. Every attempt sends these bytes."""

    kind: Literal["composed"] = "composed"
    destination: str
    message: str
    """Its kind, such as `hl7`."""
    status: str
    control_id: str
    report_id: str
    sha256: str


class CommitmentAnswered(JobEvent):
    """An archive said which objects of a job it commits to keeping."""

    kind: Literal["commitment"] = "commitment"
    destination: str
    transaction_uid: str
    answered_by: str
    """The AE title that gave the answer."""
    committed: list[str]
    failed: dict[str, str]
    """For each object that it does not commit, the Failure Reason."""


class CommitmentOverdue(JobEvent):
    """An archive has not said in time whether it commits to keeping objects of a job. It is asked again."""

    kind: Literal["unanswered"] = "unanswered"
    destination: str
    sop_instance_uids: list[str]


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
