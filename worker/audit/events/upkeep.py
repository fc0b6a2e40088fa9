"""The events of fetching studies, removing files, replaying and exporting."""

from typing import Literal

from worker.audit.events.base import Event, JobEvent, Json


class Pulled(Event):
    """An operator asked an archive for the study."""

    kind: Literal["pulled"] = "pulled"
    operator: str
    source: str
    send: bool
    reason: str | None
    """Why the move failed."""


class CaughtUp(Event):
    """Catch-up asked an archive for objects of the study that had not arrived."""

    kind: Literal["caught_up"] = "caught_up"
    source: str
    objects: int
    """How many the archive said that it sent."""
    reason: str | None
    """Why the move failed."""


class FilesRemoved(Event):
    """Files were deleted: unrouted objects that expired, old inputs or pictures, or all those of an erased patient."""

    kind: Literal["expired", "pruned", "erased"]
    inputs: list[str]
    reports: list[str] = []
    result_documents: list[str] = []
    operator: str | None = None


class StudyReturned(Event):
    """An object arrived with the UID of an erased study, or of one of its objects."""

    kind: Literal["returned"] = "returned"
    erased_study: int


class ReturnedStudyKept(Event):
    """An operator decided that a study stays, although it was erased before."""

    kind: Literal["kept"] = "kept"
    operator: str


class ReplayStarted(Event):
    """An operator chose past jobs to be read again."""

    kind: Literal["replay_started"] = "replay_started"
    replay: int
    jobs: int
    selection: dict[str, str]
    candidate: str | None
    operator: str


class Replayed(JobEvent):
    """A past job got its verdict in a replay."""

    kind: Literal["replayed"] = "replayed"
    replay: int
    candidate: str | None
    verdict: str
    reason: str | None
    comparison: Json | None


class ReplayEnded(Event):
    """The last job of a replay got its verdict, or the replay was cancelled."""

    kind: Literal["replay_ended"] = "replay_ended"
    replay: int
    verdicts: dict[str, int]
    cancelled_by: str | None = None


class Exported(Event):
    """The results of a period were exported for an auditor."""

    kind: Literal["exported"] = "exported"
    operator: str
    since: str
    until: str
    results: int
    fingerprint: str
    """Of the key that signed the export."""
