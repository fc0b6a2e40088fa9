"""The events of the audit chain, as typed records. No event holds a patient's name, ID or birth date.

Stored events are never rewritten, so a field that is added needs a default, and no field may be removed.
"""

from contextlib import suppress
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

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


class Started(Event):
    """A daemon started. Only the digest of its settings is here, since a route can name a patient."""

    kind: Literal["started"] = "started"
    version: str
    settings_sha256: str


class Received(Event):
    """An object arrived, and was kept."""

    kind: Literal["received"] = "received"
    sha256: str
    size: int
    association: str
    address: str
    calling_ae: str
    called_ae: str
    sop_instance_uid: str | None
    duplicate: bool
    """The same file was already stored."""
    routes: dict[str, str]
    """For each deployment that is to read it, the route that took it."""
    reason: str | None
    """Why no deployment is to read it."""


class Displaced(Event):
    """A new version of an image arrived, and is read in place of the old one."""

    kind: Literal["conflict"] = "conflict"
    sop_instance_uid: str | None
    old_sha256: str
    new_sha256: str
    moved_to_study: int | None
    """Set if the new version belongs to another patient or study."""


class Clashed(Event):
    """A second, different image arrived with a SOP Instance UID that is in use. Both are kept and read."""

    kind: Literal["clash"] = "clash"
    sop_instance_uid: str | None
    old_sha256: str
    new_sha256: str


class Rejected(Event):
    """A rejection note arrived that names objects of the study."""

    kind: Literal["rejected"] = "rejected"
    title: str
    instances: list[str]


class Pulled(Event):
    """An operator asked an archive for the study."""

    kind: Literal["pulled"] = "pulled"
    operator: str
    source: str
    send: bool
    reason: str | None
    """Why the move failed."""


class JobEvent(Event):
    """An event of one job."""

    job: int


class JobCreated(JobEvent):
    """A study was closed and got a job. The kind is the job's first status: `queued`, unless nothing can be read."""

    kind: Literal["queued", "unrouted", "failed", "superseded"]
    model: str | None
    trial: str = ""
    bundle: str | None
    classifier: str | None
    route: str | None
    priority: int
    inputs: list[str]
    destinations: dict[str, list[str]]
    settings_sha256: str
    revision: int
    reason: str | None


class JobEnded(JobEvent):
    """A job ended without a new result. The kind is its last status."""

    kind: Literal["unchanged", "failed", "superseded", "cancelled"]
    reason: str | None
    result: int | None = None
    """The earlier result that stays current."""


class JobPostponed(JobEvent):
    """A job went back to the queue because the machine was at fault."""

    kind: Literal["postponed"] = "postponed"
    reason: str


class JobInterrupted(JobEvent):
    """An attempt at a job did not finish: its worker died, passed the time limit or met an unforeseen error."""

    kind: Literal["interrupted"] = "interrupted"
    reason: str
    deaths: int
    status: str


class JobCommanded(JobEvent):
    """An operator gave a command for a job."""

    kind: Literal["ordered"] = "ordered"
    command: Literal["retry", "cancel", "resend"]
    operator: str
    destinations: list[str] = []


class NamedFile(BaseModel):
    """A bundle or a backbone, by its name and its digest."""

    name: str
    sha256: str


class ModelIdentity(BaseModel):
    """Exactly which network ran, and how its input was prepared."""

    bundle: NamedFile
    backbone: NamedFile
    preprocessing: Json


class Provenance(ModelIdentity):
    """All that is needed to compute a result again. A drafter may add fields of its own."""

    model_config = ConfigDict(frozen=True, extra="allow")

    thresholds: dict[str, float | None]
    borderline_thresholds: dict[str, float] = {}
    software: dict[str, str]
    device: str
    precision: str
    images: list[Json]
    """For each input: its SHA-256, its status, its scores, and how its pixels were prepared."""
    classifier: ModelIdentity | None = None
    """Of a draft: the classifier whose findings it had to agree with."""
    draft: str | None = None
    frontal: int | None = None
    """Of a draft: the position in `images` of the film that it describes."""

    @property
    def inputs(self) -> list[str]:
        """The SHA-256 of each input file."""
        return [image["sha256"] for image in self.images]


class ResultCommitted(JobEvent, Provenance):
    """A job made a result."""

    model_config = ConfigDict(frozen=True, extra="allow")

    kind: Literal["result"] = "result"
    result: int
    replaces: int | None
    status: str
    reason: str | None
    model: str
    trial: str = ""
    route: str | None
    settings_sha256: str
    fingerprint: str
    findings_sha256: str
    document_sha256: str | None = None
    """Of the result's JSON document. Release 0.1.0 stored none."""
    documents: list[dict[str, str]]
    """The kind, the UIDs and the SHA-256 of each DICOM object."""
    worker: str
    attempt: int
    seconds: dict[str, float] = {}


class DeliveryEvent(JobEvent):
    """An object in the outbox was delivered, failed for a new cause, was parked or was cancelled."""

    kind: Literal["delivered", "undelivered", "parked", "cancelled"]
    destination: str
    sop_class_uid: str
    sop_instance_uid: str
    sha256: str
    answer: str | None = None
    reason: str | None = None


class Withdrawn(JobEvent):
    """A result stopped being valid, since one of its images was rejected or belongs to someone else."""

    kind: Literal["withdrawn"] = "withdrawn"
    result: int
    reason: str
    remove: dict[str, list[str]]
    """For each destination, the UIDs of the objects that it may hold."""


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


_EVENT_TYPES: tuple[type[Event], ...] = (
    *(Started, Received, Displaced, Clashed, Rejected, Pulled),
    *(JobCreated, JobEnded, JobPostponed, JobInterrupted, JobCommanded, ResultCommitted),
    *(DeliveryEvent, Withdrawn, Retracted, DestinationsRenamed, DestinationsDropped, FilesRemoved),
    *(ReplayStarted, Replayed, ReplayEnded),
)
_KINDS = {event_type: get_args(event_type.model_fields["kind"].annotation) for event_type in _EVENT_TYPES}


def parse(kind: str, body: Json) -> Event:
    """The event that was stored with this kind and body. Where two types share a kind, their fields tell them apart."""
    for event_type, kinds in _KINDS.items():
        if kind in kinds:
            with suppress(ValidationError):
                return event_type.model_validate(body | {"kind": kind})
    raise ValueError(f"no type of event fits this record of the kind {kind!r}")
