"""The events of the audit chain, as typed records. No event holds a patient's name, ID or birth date.

Stored events are never rewritten, so a field that is added needs a default, and no field may be removed.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from pydantic import ValidationError

from worker.audit.events.base import *  # noqa: F403
from worker.audit.events.base import Event as Event
from worker.audit.events.base import Json as Json
from worker.audit.events.console import *  # noqa: F403
from worker.audit.events.delivery import *  # noqa: F403
from worker.audit.events.intake import *  # noqa: F403
from worker.audit.events.jobs import *  # noqa: F403
from worker.audit.events.upkeep import *  # noqa: F403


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
