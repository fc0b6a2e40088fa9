"""The tables of fetching studies and removing files."""

from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from worker.db.tables.base import Base
from worker.db.tables.studies import Instance

# Retention finds the oldest stored inputs by this, however many have been pruned before them.
Index("ix_instances_stored", Instance.received_at, sqlite_where=~Instance.pruned, postgresql_where=~Instance.pruned)


class Pull(Base):
    """A study that `wetread pull` has asked for. What arrives of it until then is not live work."""

    __tablename__ = "pulls"

    study_uid: Mapped[str] = mapped_column(unique=True)
    send: Mapped[bool]
    until: Mapped[datetime]


class SearchedArchive(Base):
    """An archive that catch-up searches."""

    __tablename__ = "searched_archives"

    address: Mapped[str] = mapped_column(unique=True)
    searched_at: Mapped[datetime | None]
    """When the last search ended. None before the first."""
    error: Mapped[str | None]
    """Why the last search failed."""


class FoundStudy(Base):
    """A recent study that catch-up has found in an archive, and what is to be done about it."""

    __tablename__ = "found_studies"
    __table_args__ = (UniqueConstraint("archive_id", "study_uid", name="uq_found_studies_identity"),)

    archive_id: Mapped[int] = mapped_column(ForeignKey("searched_archives.id"))
    study_uid: Mapped[str]
    day: Mapped[str]
    """Its Study Date, as in ISO 8601."""
    objects: Mapped[int | None]
    """How many objects the archive last said that it has, if it says so."""
    passed_over: Mapped[bool] = mapped_column(default=False)
    """It was there before catch-up began, and is never fetched."""
    due_at: Mapped[datetime | None]
    """When it is next compared with what has arrived. None if nothing is missing."""
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]


class ErasedUid(Base):
    """The UID of an erased study or of one of its objects. The audit chain holds it too, but with no index."""

    __tablename__ = "erased_uids"

    uid: Mapped[str] = mapped_column(index=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"))


class ReturnedStudy(Base):
    """A study that was erased and has been sent again."""

    __tablename__ = "returned_studies"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), unique=True)
    """The new study row."""
    kept: Mapped[bool] = mapped_column(default=False)
    """An operator has decided that it stays."""


class DiskSample(Base):
    """How full the data folder's disk was at one time. There is one for each of the last days."""

    __tablename__ = "disk_samples"

    at: Mapped[datetime]
    used_bytes: Mapped[int] = mapped_column(BigInteger)
