"""What all tables share, and the two tables about the database as a whole."""

from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    DateTime,
    Dialect,
    Text,
    TypeDecorator,
    bindparam,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

_behind = 0.0
"""By how many seconds this machine's clock is behind that of the PostgreSQL server."""


def now() -> datetime:
    """The present time, in UTC. With PostgreSQL it is the server's time, so all machines agree on what is due."""
    return datetime.now(UTC) + timedelta(seconds=_behind)


def set_clock(server_time: float, asked_at: float, answered_at: float) -> None:
    """Correct `now` by a time that the server has told us. All three are in seconds since 1970.

    The server read its clock between our question and its answer. We make the least correction that fits that.
    """
    global _behind
    _behind = min(max(_behind, server_time - answered_at), server_time - asked_at)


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


NOW = bindparam("now", callable_=now, type_=UtcTime)
"""The time at which a statement is run, for one that is built only once."""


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
