"""The tables of the database. A change here needs a revision in migrations/."""

from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    select,
    union,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship, validates

from dicom_node.results.kinds import REPORTS
from worker.db.states import MAX_DEATHS, MOVES, JobStatus
from worker.routing.deployments import LIVE, Deployment

MAX_POSTPONE_SECONDS = 256


def now() -> datetime:
    """The present time, in UTC."""
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """A column of times in UTC. They are stored without a zone, since SQLite cannot keep one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        """A time as it is stored."""
        return value.astimezone(UTC).replace(tzinfo=None) if value else None

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        """A stored time, with its zone."""
        return value.replace(tzinfo=UTC) if value else None


class Base(DeclarativeBase):
    """What every table has: an integer ID."""

    type_annotation_map: ClassVar = {str: Text, datetime: UtcTime, dict[str, Any]: JSON, list[Any]: JSON}

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class DatabaseState(Base):
    """The one row about the database itself."""

    __tablename__ = "ledger_state"

    database_id: Mapped[str] = mapped_column("ledger_id")
    """A random ID, which the data folder holds too."""
    unscrubbed: Mapped[int]
    """How many erasures have left old rows in the database's own files."""


class Study(Base):
    """One patient's part of one Study Instance UID. Nearly always, that is the whole study."""

    __tablename__ = "studies"
    __table_args__ = (UniqueConstraint("study_uid", "patient_key", name="uq_studies_identity"),)

    study_uid: Mapped[str | None]
    """None for an object that could not be parsed, which stands alone."""
    patient_key: Mapped[str]
    """A digest of the patient as the first object named them."""
    patient_id: Mapped[str] = mapped_column(index=True)
    issuer: Mapped[str]
    universal_issuer: Mapped[str] = mapped_column(server_default="")
    """Either issuer is filled in when a copy of one of the study's images adds it."""
    accession: Mapped[str] = mapped_column(index=True)
    """The accession number that arrived last."""
    revision: Mapped[int]
    quiet_at: Mapped[datetime | None] = mapped_column(index=True)
    """When the study closes if nothing more arrives. None once this revision has its jobs."""
    opened_at: Mapped[datetime | None] = mapped_column(default=now)
    """When this revision began."""
    erased: Mapped[bool] = mapped_column(default=False, server_default=false())

    @property
    def patient(self) -> tuple[str, ...]:
        """The patient's ID with its issuers, as `Header.patient` gives them."""
        return (self.patient_id, self.issuer, self.universal_issuer)

    @classmethod
    def has_accession(cls, accession: str) -> ColumnElement[bool]:
        """The condition that a study has this accession number, or had it before a correction."""
        former = select(FormerAccession.study_id).where(FormerAccession.accession == accession)
        return cls.id.in_(union(former, select(cls.id).where(cls.accession == accession).correlate(None)))


class FormerAccession(Base):
    """An accession number that a study had before a correction. It still finds the study."""

    __tablename__ = "former_accessions"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    accession: Mapped[str] = mapped_column(index=True)


class Instance(Base):
    """One file that has arrived. Several may be versions of one DICOM instance."""

    __tablename__ = "instances"

    sha256: Mapped[str] = mapped_column(unique=True)
    size: Mapped[int] = mapped_column(BigInteger)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    sop_instance_uid: Mapped[str | None] = mapped_column(index=True)
    series_uid: Mapped[str | None]
    """None if the object could not be parsed, or came before this was recorded."""
    current: Mapped[bool]
    """False if another version of the same image is read in its place."""
    decisions: Mapped[dict[str, Any]] = mapped_column("orders")
    """For each deployment that is to read it, by its key, the route's decision."""
    reason: Mapped[str | None]
    """Why no model is to read it."""
    received_at: Mapped[datetime]
    unrouted_since: Mapped[datetime | None] = mapped_column(index=True)
    """None if a route ever took it, and then it never expires."""
    pruned: Mapped[bool] = mapped_column(default=False, server_default=false())
    """The file is gone. The row stays, so that a later correction of the patient is still noticed."""

    study: Mapped[Study] = relationship()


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
    route: Mapped[str | None]
    destinations: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """For each destination, the kinds of object that it takes."""
    inputs: Mapped[list[Any]] = mapped_column(default=list)
    settings_sha256: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)

    study: Mapped[Study] = relationship()

    @property
    def deployment(self) -> Deployment:
        """The live service or the trial that this job belongs to."""
        return Deployment(self.model or "", self.trial)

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
    """An image behind it has since been rejected, or has moved to another patient or study."""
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

    job: Mapped[Job] = relationship()

    @validates("retraction")
    def _note_the_time(self, _key: str, title: str | None) -> str | None:
        self.retraction_since = now() if title else None
        return title

    @property
    def files(self) -> list[Any]:
        """All its DICOM objects, with its rejection notes."""
        return [*self.objects, *self.notes]

    @property
    def sr_kinds(self) -> set[str]:
        """The kinds of its objects that are SRs. Only an SR has a place to name the objects that it replaces."""
        return {entry["kind"] for entry in self.objects}.intersection(REPORTS)


class Delivery(Base):
    """A row of the outbox: one DICOM object for one destination."""

    __tablename__ = "outbox"
    __table_args__ = (Index("ix_outbox_due", "status", "destination", "priority", "due_at"),)

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id"), index=True)
    destination: Mapped[str]
    sop_class_uid: Mapped[str]
    sop_instance_uid: Mapped[str]
    series_uid: Mapped[str] = mapped_column(server_default="")
    kind: Mapped[str] = mapped_column(server_default="")
    sha256: Mapped[str]
    sent_as: Mapped[list[Any]] = mapped_column(default=list, server_default="[]")
    """The classes in which it has been tried, the latest last."""
    status: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    refusals: Mapped[int] = mapped_column(default=0, server_default="0")
    """The attempts that failed while the destination took other objects."""
    priority: Mapped[int] = mapped_column(default=5, server_default="5")
    """The priority of its job."""
    queued_at: Mapped[datetime | None] = mapped_column(default=now)
    due_at: Mapped[datetime] = mapped_column(default=now)
    error: Mapped[str | None]

    result: Mapped[Result] = relationship()


class KnownDestination(Base):
    """A name that the settings have given a destination, now or earlier."""

    __tablename__ = "destinations"

    name: Mapped[str] = mapped_column(unique=True)
    address: Mapped[str | None]
    current_name: Mapped[str | None]
    """Where results that were ordered for this name go. None if an operator has dropped the destination."""


class RejectedInstance(Base):
    """An object that a rejection note has named. The note may come before it."""

    __tablename__ = "rejections"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    sop_instance_uid: Mapped[str] = mapped_column(index=True)


class Pull(Base):
    """A study that `wetread pull` has asked for. What arrives of it until then is not live work."""

    __tablename__ = "pulls"

    study_uid: Mapped[str] = mapped_column(unique=True)
    send: Mapped[bool]
    until: Mapped[datetime]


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


class AuditRecord(Base):
    """A record of the audit chain. `id` counts from 1 with no gap."""

    __tablename__ = "audit_events"

    at: Mapped[str]
    kind: Mapped[str]
    study_id: Mapped[int | None] = mapped_column(index=True)
    body: Mapped[str]
    """JSON, kept as the very text that was hashed."""
    previous: Mapped[str]
    hash: Mapped[str]
