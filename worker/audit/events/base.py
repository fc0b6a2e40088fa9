"""What all events share."""

from typing import Any

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]


class Event(BaseModel):
    """Something that happened. `kind` is stored in a column of its own, and the other fields as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str
    study_uid: str | None = None
    """The chain fills this in for an event of a study."""

    def body(self) -> Json:
        """The fields that were given, as they are stored."""
        return self.model_dump(exclude={"kind"}, exclude_unset=True)


class JobEvent(Event):
    """An event of one job."""

    job: int
