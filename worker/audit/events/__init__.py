"""The events of the audit chain, as typed records. No event holds a patient's name, ID or birth date.

Stored events are never rewritten, so a field that is added needs a default, and no field may be removed.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from pydantic import ValidationError

from worker.audit.events.base import Event, JobEvent, Json
from worker.audit.events.console import AccessChanged, LoggedIn, StudiesListed, StudyViewed, VerdictGiven
from worker.audit.events.delivery import (
    CommitmentAnswered,
    CommitmentOverdue,
    DeliveryEvent,
    DestinationsDropped,
    DestinationsRenamed,
    MessageComposed,
    Retracted,
)
from worker.audit.events.intake import Clashed, Displaced, Lineup, Received, Rejected, Reloaded, Started, Switched
from worker.audit.events.jobs import (
    JobCommanded,
    JobCreated,
    JobEnded,
    JobInterrupted,
    JobPostponed,
    ModelIdentity,
    NamedFile,
    Provenance,
    ResultCommitted,
    Withdrawn,
)
from worker.audit.events.upkeep import (
    CaughtUp,
    Exported,
    FilesRemoved,
    Pulled,
    Replayed,
    ReplayEnded,
    ReplayStarted,
    ReturnedStudyKept,
    StudyReturned,
)

__all__ = [
    "AccessChanged",
    "CaughtUp",
    "Clashed",
    "CommitmentAnswered",
    "CommitmentOverdue",
    "DeliveryEvent",
    "DestinationsDropped",
    "DestinationsRenamed",
    "Displaced",
    "Event",
    "Exported",
    "FilesRemoved",
    "JobCommanded",
    "JobCreated",
    "JobEnded",
    "JobEvent",
    "JobInterrupted",
    "JobPostponed",
    "Json",
    "Lineup",
    "LoggedIn",
    "MessageComposed",
    "ModelIdentity",
    "NamedFile",
    "Provenance",
    "Pulled",
    "Received",
    "Rejected",
    "Reloaded",
    "ReplayEnded",
    "ReplayStarted",
    "Replayed",
    "ResultCommitted",
    "Retracted",
    "ReturnedStudyKept",
    "Started",
    "StudiesListed",
    "StudyReturned",
    "StudyViewed",
    "Switched",
    "VerdictGiven",
    "Withdrawn",
    "parse",
]


def _below(event_type: type[Event]) -> Iterator[type[Event]]:
    for subclass in event_type.__subclasses__():
        yield subclass
        yield from _below(subclass)


_KINDS = {event_type: get_args(event_type.model_fields["kind"].annotation) for event_type in _below(Event)}


def parse(kind: str, body: Json) -> Event:
    """The event that was stored with this kind and body. Where two types share a kind, their fields tell them apart."""
    for event_type, kinds in _KINDS.items():
        if kind in kinds:
            with suppress(ValidationError):
                return event_type.model_validate(body | {"kind": kind})
    raise ValueError(f"no type of event fits this record of the kind {kind!r}")
