"""The topics of wake-ups, and which change of a row is news for which.

They follow from what a transaction writes, so no writer can forget one.
"""

from enum import StrEnum

from sqlalchemy import event, inspect
from sqlalchemy.orm import ORMExecuteState, Session

from worker.db.states import DeliveryStatus, JobStatus
from worker.db.tables import Base, Delivery, ReloadRequest, Result, Study, Work

_NEWS = "news"


class Topic(StrEnum):
    """What a loop can be woken for. Each value is one letter, which is all that is sent."""

    STUDIES = "s"
    JOBS = "j"
    OUTBOX = "o"
    RETRACTIONS = "n"
    COMMITMENTS = "c"
    RELOADS = "r"


def news_of(session: Session) -> set[Topic]:
    """The topics on which a transaction has news so far. A caller may add to them."""
    news: set[Topic] = session.info.setdefault(_NEWS, set())
    return news


def _topic_of(row: object) -> Topic | None:
    match row:
        case Study() if row.quiet_at and _changed(row, "quiet_at"):
            return Topic.STUDIES
        case Work() if row.status != JobStatus.RUNNING and row.model:  # A draft may have waited for a job that ends.
            return Topic.JOBS
        case Delivery() if row.status == DeliveryStatus.PENDING and not _was_claimed(row):
            return Topic.OUTBOX
        case Delivery() if row.status == DeliveryStatus.CANCELLED and row.topic:  # The next message has its turn.
            return Topic.OUTBOX
        case Delivery() if row.uncommitted_since and not row.ask_at:
            return Topic.COMMITMENTS
        case Result() if row.retraction:
            return Topic.RETRACTIONS
        case ReloadRequest():
            return Topic.RELOADS
    return None


def _changed(row: Base, column: str) -> bool:
    return inspect(row).attrs[column].history.has_changes()


def _was_claimed(delivery: Delivery) -> bool:
    return delivery.attempts > 0 and _changed(delivery, "attempts")


@event.listens_for(Session, "after_flush")
def _note_rows(session: Session, _context: object) -> None:
    news_of(session).update(filter(None, map(_topic_of, (*session.new, *session.dirty))))


@event.listens_for(Session, "do_orm_execute")
def _note_statement(state: ORMExecuteState) -> None:
    """A statement may change any rows, so it is news for all. To wake nobody, run it on the session's connection."""
    if state.is_insert or state.is_update:
        news_of(state.session).update(Topic)
