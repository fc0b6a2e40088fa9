"""A replay in the database: past jobs are chosen, each gets a rerun on the queue, and each rerun ends in a verdict."""

from dataclasses import asdict
from enum import StrEnum
from typing import Any

from sqlalchemy import Select, func, insert, literal, select, update
from sqlalchemy.orm import Session

from worker.actors import Actor
from worker.audit import chain, events
from worker.db.job_filter import JobFilter
from worker.db.states import OUTCOMES, UNFINISHED, JobStatus
from worker.db.tables import Job, Replay, Rerun, UtcTime, now
from worker.errors import ConflictError, InvalidRequestError, NotFoundError

_IDENTIFIERS = ("accession", "patient_id")


class Verdict(StrEnum):
    """How a rerun compares with what its job recorded. docs/audit.md explains each verdict."""

    IDENTICAL = "identical"
    WITHIN_TOLERANCE = "within_tolerance"
    DIFFERENT = "different"
    NOT_REPLAYABLE = "not_replayable"


def _as_recorded(selection: JobFilter) -> dict[str, str]:
    """A selection as it is recorded. Identifiers are left out, since they could not be erased from the chain."""
    given = {name: value for name, value in asdict(selection).items() if value is not None}
    if "study_uid" in given:
        given["study"] = given.pop("study_uid")
    if "bundles" in given:
        given["bundles"] = ", ".join(given["bundles"])
    return {name: "(not recorded)" if name in _IDENTIFIERS else str(value) for name, value in given.items()}


def start(session: Session, selection: JobFilter, candidate: str | None, actor: Actor) -> Replay:
    """Create a replay, with a rerun for each chosen job. `candidate` is the digest of a bundle to try instead."""
    replay = Replay(selection=_as_recorded(selection), candidate=candidate, operator=actor.name)
    session.add(replay)
    session.flush()
    fixed = (literal(replay.id), literal(JobStatus.QUEUED.value), literal(now(), UtcTime))
    finished = selection.jobs().where(Job.status.in_(OUTCOMES), Job.model.is_not(None))
    chosen = finished.with_only_columns(Job.id, Job.model, *fixed).order_by(Job.id)
    session.execute(insert(Rerun).from_select(["job_id", "model", "replay_id", "status", "due_at"], chosen))
    if not (jobs := progress(session, replay.id)[1]):
        raise InvalidRequestError("no finished job fits that selection")
    event = events.ReplayStarted(
        replay=replay.id, jobs=jobs, selection=replay.selection, candidate=candidate, operator=actor.name
    )
    chain.append(session, None, event)
    return replay


def find(session: Session, replay_id: int) -> Replay:
    """The replay of this number. Raises NotFoundError if there is none."""
    if (replay := session.get(Replay, replay_id)) is None:
        raise NotFoundError(f"there is no replay {replay_id}: `wetread replay --list` shows them")
    return replay


def compared(session: Session, rerun: Rerun, verdict: Verdict, comparison: dict[str, Any]) -> None:
    """End a rerun with its verdict and its comparison."""
    rerun.move(JobStatus.DONE)
    rerun.comparison = comparison
    _end(session, rerun, verdict)


def not_replayable(session: Session, rerun: Rerun, cause: str) -> None:
    """End a rerun that could not be run, with the cause."""
    rerun.move(JobStatus.FAILED, cause)
    _end(session, rerun, Verdict.NOT_REPLAYABLE)


def interrupt(session: Session, rerun: Rerun, reason: str) -> None:
    """Put a rerun back after an attempt that did not finish. After too many, it is not replayable."""
    rerun.requeue(reason)
    if rerun.status == JobStatus.FAILED:
        _end(session, rerun, Verdict.NOT_REPLAYABLE)


def cancel(session: Session, replay: Replay, actor: Actor) -> None:
    """End a replay early. Its unfinished reruns count as not replayable."""
    if replay.ended_at:
        raise ConflictError(f"replay {replay.id} has already ended")
    ended = {"status": JobStatus.CANCELLED, "reason": "the replay was cancelled", "lease": None, "due_at": None}
    unfinished = update(Rerun).where(Rerun.replay_id == replay.id, Rerun.status.in_(UNFINISHED))
    session.execute(unfinished.values(verdict=Verdict.NOT_REPLAYABLE, **ended))
    _close(session, replay, cancelled_by=actor.name)


def progress(session: Session, replay_id: int) -> tuple[int, int]:
    """How many reruns have ended, and how many there are."""
    counts = select(Rerun.status, func.count()).where(Rerun.replay_id == replay_id).group_by(Rerun.status)
    rows = session.execute(counts).all()
    return sum(count for status, count in rows if status not in UNFINISHED), sum(count for _, count in rows)


def verdicts(session: Session, replay_id: int) -> dict[str, int]:
    """How many reruns have each verdict."""
    counts = select(Rerun.verdict, func.count()).where(Rerun.replay_id == replay_id).group_by(Rerun.verdict)
    found = dict(session.execute(counts).all())
    return {verdict: found.get(verdict, 0) for verdict in Verdict}


def waiting_models(session: Session, replay_id: int) -> set[str | None]:
    """The models that still have reruns to do."""
    return set(session.scalars(_unfinished(replay_id).with_only_columns(Rerun.model).distinct()))


def _unfinished(replay_id: int) -> Select[Rerun]:
    return select(Rerun).where(Rerun.replay_id == replay_id, Rerun.status.in_(UNFINISHED))


def _end(session: Session, rerun: Rerun, verdict: Verdict) -> None:
    rerun.verdict, replay = verdict, rerun.replay
    event = events.Replayed(
        job=rerun.job_id,
        replay=replay.id,
        candidate=replay.candidate,
        verdict=verdict,
        reason=rerun.reason,
        comparison=rerun.comparison,
    )
    chain.append(session, rerun.job.study, event)
    if session.scalar(_unfinished(replay.id).limit(1)) is None:
        _close(session, replay)


def _close(session: Session, replay: Replay, **details: str) -> None:
    replay.ended_at = now()
    chain.append(session, None, events.ReplayEnded(replay=replay.id, verdicts=verdicts(session, replay.id), **details))
