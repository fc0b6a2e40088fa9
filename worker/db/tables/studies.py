"""The tables of studies and the files that have arrived for them."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    ForeignKey,
    UniqueConstraint,
    false,
    select,
    union,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from worker.db.tables.base import Base, now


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
    explained: Mapped[list[Any]] = mapped_column(default=list, server_default="[]")
    """Short digests of the latest reasons for passing over its objects that the audit chain holds."""

    @property
    def patient(self) -> tuple[str, ...]:
        """The patient's ID with its issuers, as `Header.patient` gives them."""
        return (self.patient_id, self.issuer, self.universal_issuer)

    @classmethod
    def is_open(cls) -> ColumnElement[bool]:
        """The condition that a study is not closed. For "IS NOT NULL", SQLite would read every study there ever was."""
        return cls.quiet_at.between(datetime(1900, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))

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


class RejectedInstance(Base):
    """An object that a rejection note has named. The note may come before it."""

    __tablename__ = "rejections"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))
    sop_instance_uid: Mapped[str] = mapped_column(index=True)
