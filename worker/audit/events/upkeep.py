"""The events of fetching studies, removing files and replaying."""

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


class FilesRemoved(Event):
    """Files were deleted: unrouted objects that expired, old inputs, or all the files of an erased patient."""

    kind: Literal["expired", "pruned", "erased"]
    inputs: list[str]
    reports: list[str] = []
    result_documents: list[str] = []
    operator: str | None = None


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
