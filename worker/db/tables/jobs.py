"""The tables of the work queue: jobs with their results, replays, the processes, and what they run."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    ForeignKey,
    Index,
    UniqueConstraint,
    event,
    false,
    insert,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship, validates

from dicom_node.results.kinds import REPORTS
from worker.db.states import MAX_DEATHS, MOVES, JobStatus
from worker.db.tables.base import Base, now
from worker.db.tables.studies import Study
from worker.routing.deployments import LIVE, Deployment

MAX_POSTPONE_SECONDS = 256
_STORAGE_CLASSES, _SR_CLASSES = "1.2.840.10008.5.1.4.1.1.", "1.2.840.10008.5.1.4.1.1.88."
"""How the SOP Class UIDs of DICOM objects begin, and those of SRs and key object selections (PS3.4 section B.5)."""


class Work(Base):
    """What jobs and reruns share: the columns by which a worker takes one under a lease."""

    __abstract__ = True

    model: Mapped[str | None]
    priority: Mapped[int] = mapped_column(default=5)
    status: Mapped[str]
    reason: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    alone: Mapped[bool] = mapped_column(default=False)
    """Whether the running or next attempt has a worker to itself."""
    deaths: Mapped[int] = mapped_column(default=0)
    """How many attempts ran alone and did not finish. Only those can be blamed on this work."""
    lease: Mapped[str | None] = mapped_column(index=True)
    due_at: Mapped[datetime | None]
    """Queued: when it may be claimed. Running: when the lease runs out."""

    def move(self, status: JobStatus, reason: str | None = None, due_at: datetime | None = None) -> None:
        """Change the status. Every change ends the lease that there was."""
        if status not in MOVES.get(JobStatus(self.status), ()):
            raise ValueError(f"job {self.id} cannot go from {self.status} to {status}")
        self.status, self.reason, self.due_at, self.lease = status, reason, due_at, None

    def postpone(self, reason: str) -> None:
        """Go back to the queue and wait, for longer after each attempt. That never counts against the work."""
        seconds = min(2 ** min(self.attempts, 10), MAX_POSTPONE_SECONDS)
        self.move(JobStatus.QUEUED, reason, now() + timedelta(seconds=seconds))

    def requeue(self, reason: str) -> None:
        """Go back to the queue after an attempt that did not finish. It counts only if the work ran alone."""
        if self.alone:
            self.deaths += 1
        self.alone = True
        if self.deaths > MAX_DEATHS:  # Even the report of its failure could not be written.
            self.move(JobStatus.FAILED, reason)
        else:
            self.move(JobStatus.QUEUED, reason, now())


class Job(Work):
    """One deployment's work on one revision of a study.

    With no model, it is the record that there was nothing to read.
    """

    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("study_id", "revision", "model", "trial", name="uq_jobs_identity"),
        Index("ix_jobs_claim", "status", "model", "priority", "id"),
    )

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    revision: Mapped[int]
    trial: Mapped[str] = mapped_column(default=LIVE, server_default=LIVE)
    """With `model`, the job's deployment."""
    bundle: Mapped[str | None]
    classifier: Mapped[str | None]
    """Of a draft: the digest of the bundle whose findings it must agree with."""
    disabled_findings: Mapped[list[Any]] = mapped_column(default=list, server_default="[]")
    reread: Mapped[bool] = mapped_column(default=False, server_default=false())
    """An operator asked for it, so its result replaces one that another bundle made of the same images."""
    route: Mapped[str | None]
    destinations: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """For each destination, the kinds of object that it takes."""
    inputs: Mapped[list[Any]] = mapped_column(default=list)
    settings_sha256: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)

    study: Mapped[Study] = relationship()

    @property
    def deployment(self) -> Deployment:
        """The live service or the trial that this job belongs to."""
        return Deployment(self.model or "", self.trial)

    @property
    def is_first(self) -> bool:
        """Whether it is of its study's first revision. Then no result precedes it, and it can lack no pruned image."""
        return self.revision == 1

    @property
    def reading_setup(self) -> tuple[object, ...]:
        """All that decides what the job makes of its images: its bundles, and the findings that it leaves out."""
        return self.bundle, self.classifier, self.disabled_findings

    @classmethod
    def of(cls, study_id: int, deployment: Deployment) -> ColumnElement[bool]:
        """The condition for one deployment's jobs on one study."""
        return (cls.study_id == study_id) & (cls.model == deployment.model) & (cls.trial == deployment.trial)


class Result(Base):
    """What one job found, and the files that it is stored as."""

    __tablename__ = "results"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), unique=True)
    replaces_id: Mapped[int | None] = mapped_column(ForeignKey("results.id"))
    fingerprint: Mapped[str]
    """A digest of the decoded inputs."""
    withdrawn: Mapped[bool] = mapped_column(default=False)
    """An image behind it has since been rejected or has moved to another patient or study, or an operator said so."""
    withdrawn_by: Mapped[str | None]
    """The operator who withdrew it, if one did."""
    findings: Mapped[list[Any]]
    document_sha256: Mapped[str | None]
    """Of the JSON document that holds all that the result says. Release 0.1.0 stored none."""
    objects: Mapped[list[Any]] = mapped_column("documents")
    """The kind, the SHA-256 and the UIDs of each DICOM object that was made from the document."""
    retraction: Mapped[str | None] = mapped_column("recall", index=True)
    """The title of the rejection notes that are still to be made for it, since it was withdrawn or replaced."""
    retraction_since: Mapped[datetime | None] = mapped_column("recall_since")
    notes: Mapped[list[Any]] = mapped_column(default=list, server_default="[]")
    """Its rejection notes, listed like `objects`."""
    pictures_since: Mapped[datetime | None] = mapped_column(default=now, index=True)
    """When its pictures, if it has any, were stored. None once they have been removed."""

    job: Mapped[Job] = relationship()

    @validates("retraction")
    def _note_the_time(self, _key: str, title: str | None) -> str | None:
        self.retraction_since = now() if title else None
        return title

    @property
    def files(self) -> list[Any]:
        """All its DICOM objects, with its rejection notes."""
        return [*self.objects, *self.notes]

    def holds(self, sop_class_uid: str) -> bool:
        """Whether its objects of this class are still stored. Every DICOM object but an SR counts as a picture."""
        is_picture = sop_class_uid.startswith(_STORAGE_CLASSES) and not sop_class_uid.startswith(_SR_CLASSES)
        return self.pictures_since is not None or not is_picture

    @property
    def sr_kinds(self) -> set[str]:
        """The kinds of its objects that are SRs. Only an SR has a place to name the objects that it replaces."""
        return {entry["kind"] for entry in self.objects}.intersection(REPORTS)


class Flag(Base):
    """One flagged finding of a result. It repeats what `Result.findings` says, so that a search can use an index."""

    __tablename__ = "flags"
    __table_args__ = (Index("ix_flags_label", "label", "result_id"),)

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id"), index=True)
    label: Mapped[str]


@event.listens_for(Result, "after_insert")
def _add_flags(_mapper: object, connection: Connection, result: Result) -> None:
    if rows := [{"result_id": result.id, "label": one["label"]} for one in result.findings if one["flagged"]]:
        connection.execute(insert(Flag), rows)


class Replay(Base):
    """One audit run, in which past jobs are read again."""

    __tablename__ = "replays"

    selection: Mapped[dict[str, Any]]
    operator: Mapped[str]
    candidate: Mapped[str | None]
    """The digest of a bundle to try in place of the one that was used."""
    started_at: Mapped[datetime] = mapped_column(default=now)
    ended_at: Mapped[datetime | None]


class Rerun(Work):
    """One past job in one replay. It is `done` once it has been compared. Otherwise `reason` says why it was not."""

    __tablename__ = "reruns"
    __table_args__ = (
        Index("ix_reruns_claim", "status", "model", "priority", "id"),
        Index("ix_reruns_progress", "replay_id", "status"),
    )

    replay_id: Mapped[int] = mapped_column(ForeignKey("replays.id"))
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    verdict: Mapped[str | None]
    comparison: Mapped[dict[str, Any] | None]

    replay: Mapped[Replay] = relationship()
    job: Mapped[Job] = relationship()


class Heartbeat(Base):
    """A worker's sign of life."""

    __tablename__ = "heartbeats"

    worker: Mapped[str] = mapped_column(unique=True)
    models: Mapped[list[Any]]
    good_until: Mapped[datetime]


class ReloadRequest(Base):
    """An operator's request that every process read its settings file again."""

    __tablename__ = "reloads"

    operator: Mapped[str]


class RunningProcess(Base):
    """A process that follows reloads, and what it runs."""

    __tablename__ = "processes"

    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    answered: Mapped[int]
    """The number of the last reload request that it has dealt with."""
    refusal: Mapped[str | None]
    """Why it kept its old settings at that request."""
    settings_sha256: Mapped[str]
    file_digests: Mapped[dict[str, Any]]
    """A digest of each top-level key of its settings file, as it runs them. Empty if it has no file."""
    bundles: Mapped[list[Any]]
    good_until: Mapped[datetime]


class ServedModel(Base):
    """The bundles that a model had when a listener last started or reloaded. A change of them is a switch."""

    __tablename__ = "served_models"

    model: Mapped[str] = mapped_column(unique=True)
    lineup: Mapped[dict[str, Any]]
