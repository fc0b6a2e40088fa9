"""The tables of delivery."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    ForeignKey,
    Index,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from worker.db.tables.base import Base, now
from worker.db.tables.jobs import Result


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
