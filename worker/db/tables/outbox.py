"""The tables of delivery."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, ColumnElement, ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from worker.db.tables.base import Base, now
from worker.db.tables.jobs import Result


class Delivery(Base):
    """A row of the outbox: one DICOM object, or one message, for one destination.

    A message has its kind in `sop_class_uid` too, and its control ID in `sop_instance_uid`. Once it is composed, it has
    a `sha256`, and `series_uid` is the ID of the report that it gives or corrects.
    """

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
    """The priority of its job. A message has twice that, and one more if it flags nothing."""
    queued_at: Mapped[datetime | None] = mapped_column(default=now)
    due_at: Mapped[datetime] = mapped_column(default=now)
    error: Mapped[str | None]

    topic: Mapped[str | None] = mapped_column(index=True)
    """Of a message: its study and its model. The messages of one topic go one at a time, in order."""
    withdraws: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether the message takes a report back."""
    sending_until: Mapped[datetime | None]
    """Set while a message is on its way. It ends by itself, in case the sender dies."""
    turned_down: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether the receiver refused the message at its last attempt."""

    uncommitted_since: Mapped[datetime | None] = mapped_column(index=True)
    """When the object was delivered, if the archive has yet to say whether it commits to keeping it."""
    silences: Mapped[int] = mapped_column(default=0, server_default="0")
    """How many requests for that have run out of time."""
    ask_at: Mapped[datetime | None]
    """When to ask again. None means now."""

    result: Mapped[Result] = relationship()

    @classmethod
    def awaits_commitment(cls, before: datetime = datetime(9999, 1, 1, tzinfo=UTC)) -> ColumnElement[bool]:
        """The condition for rows that have awaited commitment since before a time.

        It is a range, since for "IS NOT NULL" SQLite would read the whole outbox.
        """
        return cls.uncommitted_since.between(datetime(1900, 1, 1, tzinfo=UTC), before)


class CommitmentRequest(Base):
    """A request for Storage Commitment that has not been answered."""

    __tablename__ = "commitment_requests"

    transaction_uid: Mapped[str] = mapped_column(unique=True)
    ae_title: Mapped[str]
    """Of the archive that was asked."""
    attempts: Mapped[dict[str, Any]]
    """For the ID of each outbox row that it names, the attempt that delivered it. An answer is about that one."""
    asked_at: Mapped[datetime] = mapped_column(default=now)


class KnownDestination(Base):
    """A name that the settings have given a destination, now or earlier."""

    __tablename__ = "destinations"

    name: Mapped[str] = mapped_column(unique=True)
    address: Mapped[str | None]
    current_name: Mapped[str | None]
    """Where results that were ordered for this name go. None if an operator has dropped the destination."""
    when_flagged: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    """As in the daemon's settings. It is here for the workers, which queue the results."""
