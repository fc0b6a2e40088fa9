"""The tables of the console: who has access, and what readers said."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, ForeignKey, Index, UniqueConstraint, event, insert, text, update
from sqlalchemy.orm import Mapped, mapped_column, relationship

from worker.db.states import JobStatus
from worker.db.tables.base import Base, now
from worker.db.tables.jobs import Result
from worker.db.tables.studies import Study


class Account(Base):
    """A user, who has a password, or a token, which a program sends."""

    __tablename__ = "accounts"
    __table_args__ = (UniqueConstraint("kind", "name", name="uq_accounts_name"),)

    kind: Mapped[str]
    name: Mapped[str]
    role: Mapped[str]
    secret_hash: Mapped[str] = mapped_column(index=True)
    """The Argon2 hash of a password, or the SHA-256 of a token. A token is random, so it cannot be guessed."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]


class Login(Base):
    """A browser that is logged in, or a link that logs one in once. Deleting the row ends it."""

    __tablename__ = "logins"

    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    secret_sha256: Mapped[str] = mapped_column(unique=True)
    is_link: Mapped[bool]
    expires_at: Mapped[datetime]

    account: Mapped[Account] = relationship()


class CookieKey(Base):
    """The one key with which every console of this installation signs its cookies. It logs nobody in."""

    __tablename__ = "cookie_key"

    key: Mapped[str]


class ConsoleFault(Base):
    """Why one daemon's console is not running, or that it lately died. `status` shows it until `until`."""

    __tablename__ = "console_faults"

    daemon: Mapped[str] = mapped_column(unique=True)
    text: Mapped[str]
    until: Mapped[datetime]


class Assessment(Base):
    """The flags of one result of a live classifier, in a form that is quick to count and to sample from.

    The functions at the end of this module keep it in step with the results.
    """

    __tablename__ = "assessments"
    __table_args__ = (
        Index("ix_assessments_by_day", "day", "model", "flagged", "current"),
        Index("ix_assessments_by_bundle", "bundle", "current", "flagged", "day"),
    )

    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), unique=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    model: Mapped[str]
    bundle: Mapped[str]
    day: Mapped[str]
    """The local date on which its job was queued, as YYYY-MM-DD."""
    flags: Mapped[dict[str, Any]]
    """For each finding, whether it is flagged. None if it is not assessed."""
    flagged: Mapped[bool]
    current: Mapped[bool]
    """False once the result is withdrawn or replaced."""

    result: Mapped[Result] = relationship()


class ReviewDraw(Base):
    """An assessment that Review drew at random for a reader."""

    __tablename__ = "review_draws"
    __table_args__ = (Index("ix_review_draws_reader", "reader", "outcome"),)

    assessment_id: Mapped[int] = mapped_column(ForeignKey("assessments.id"), index=True)
    reader: Mapped[str]
    drawn_at: Mapped[datetime] = mapped_column(default=now)
    outcome: Mapped[str]
    """`open`, `answered` or `skipped`."""

    assessment: Mapped[Assessment] = relationship()


class ReaderVerdict(Base):
    """What one reader said of one result's images. It is never changed: a later verdict corrects it."""

    __tablename__ = "verdicts"

    assessment_id: Mapped[int] = mapped_column(ForeignKey("assessments.id"), index=True)
    reader: Mapped[str]
    given_at: Mapped[datetime] = mapped_column(default=now)
    drawn: Mapped[bool]
    """Whether Review drew the study at random. Otherwise somebody chose it."""
    present: Mapped[dict[str, Any]]
    """For each finding that the reader judged, whether it is there."""

    assessment: Mapped[Assessment] = relationship()


class VerdictNote(Base):
    """A reader's free text. It may name the patient, so it is kept apart from the verdict, and goes with `erase`."""

    __tablename__ = "verdict_notes"

    verdict_id: Mapped[int] = mapped_column(ForeignKey("verdicts.id"), unique=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    text: Mapped[str]


# For the search by date, and for withdrawn results.
Index("ix_studies_opened_at", Study.opened_at)
Index("ix_results_withdrawn", Result.job_id, sqlite_where=text("withdrawn = 1"), postgresql_where=text("withdrawn"))


@event.listens_for(Result, "after_insert")
def _add_assessment(_mapper: object, connection: Connection, result: Result) -> None:
    job = result.job
    if job.trial or job.classifier:
        return
    if result.replaces_id:
        _end_assessment(connection, result.replaces_id)
    if job.status == JobStatus.DONE and result.findings:
        flags = {finding["label"]: finding["flagged"] for finding in result.findings}
        row = {
            "result_id": result.id,
            "study_id": job.study_id,
            "model": job.model,
            "bundle": job.bundle,
            "day": job.created_at.astimezone().date().isoformat(),
            "flags": flags,
            "flagged": any(flags.values()),
            "current": not result.withdrawn,
        }
        connection.execute(insert(Assessment), row)


@event.listens_for(Result, "after_update")
def _follow_withdrawal(_mapper: object, connection: Connection, result: Result) -> None:
    if result.withdrawn:
        _end_assessment(connection, result.id)


def _end_assessment(connection: Connection, result_id: int) -> None:
    connection.execute(update(Assessment).where(Assessment.result_id == result_id).values(current=False))
