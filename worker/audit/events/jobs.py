"""The events of jobs and their results."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from worker.audit.events.base import JobEvent, Json


class JobCreated(JobEvent):
    """A study was closed and got a job. The kind is the job's first status: `queued`, unless nothing can be read."""

    kind: Literal["queued", "unrouted", "failed", "superseded"]
    model: str | None
    trial: str = ""
    bundle: str | None
    classifier: str | None
    disabled_findings: list[str] = []
    reread: bool = False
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
    command: Literal["retry", "cancel", "resend", "reread"]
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
    disabled_findings: list[str] = []
    """The bundle's findings that the site had switched off."""
    software: dict[str, str]
    device: str
    precision: str
    runtime: str = "torch"
    """The library that ran the network."""
    batch_shapes: dict[str, list[int]] = {}
    """For each precision that was used, the shape that every batch was padded to."""
    images: list[Json]
    """For each input: its SHA-256, its status, its scores, and how its pixels were prepared."""
    classifier: ModelIdentity | None = None
    """Of a draft: the classifier whose findings it had to agree with."""
    draft: str | None = None
    frontal: int | None = None
    """Of a draft: the position in `images` of the film that it describes."""
    frontal_steps: list[str] | None = None
    """Of a draft: how that film was restored. With None, it was taken as its header describes it."""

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


class Withdrawn(JobEvent):
    """A result stopped being valid, since one of its images was rejected or belongs to someone else.

    Or an operator withdrew it.
    """

    kind: Literal["withdrawn"] = "withdrawn"
    result: int
    reason: str
    remove: dict[str, list[str]]
    """For each destination, the UIDs of the objects that it may hold."""
    operator: str | None = None
