"""A replay's life: past jobs are chosen, each gets a rerun on the queue, and each rerun ends in a verdict."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import Select, func, insert, literal, select, update
from sqlalchemy.orm import Session

from worker.audit import chain
from worker.db.states import MOVES, OUTCOMES, JobStatus
from worker.db.tables import Job, Replay, Rerun, Study, UtcTime, now
from worker.errors import SettingsError


class Verdict(StrEnum):
    IDENTICAL = "identical"
    WITHIN_TOLERANCE = "within_tolerance"
    DIFFERENT = "different"
    NOT_REPLAYABLE = "not_replayable"


@dataclass(frozen=True)
class Selection:
    """Every condition that is given must hold. The dates are those of the jobs, by this machine's clock."""

    since: date | None = None
    until: date | None = None
    study: str | None = None
    accession: str | None = None
    model: str | None = None
    status: str | None = None

    def jobs(self) -> Select[Job]:
        query = select(Job).join(Study).where(Job.status.in_(OUTCOMES), Job.model.is_not(None))
        if self.since:
            query = query.where(Job.created_at >= datetime.combine(self.since, time()).astimezone())
        if self.until:
            query = query.where(Job.created_at < datetime.combine(self.until + timedelta(days=1), time()).astimezone())
        if self.accession is not None:
            query = query.where(Study.has_accession(self.accession))
        for column, wanted in ((Study.study_uid, self.study), (Job.model, self.model), (Job.status, self.status)):
            query = query if wanted is None else query.where(column == wanted)
        return query

    def as_json(self) -> dict[str, str]:
        """An accession number could not be erased from the chain."""
        given = {name: str(value) for name, value in asdict(self).items() if value is not None}
        return given | ({"accession": "(not recorded)"} if "accession" in given else {})


def start(session: Session, selection: Selection, candidate: str | None, operator: str) -> Replay:
    replay = Replay(selection=selection.as_json(), candidate=candidate, operator=operator)
    session.add(replay)
    session.flush()
    fixed = (literal(replay.id), literal(JobStatus.QUEUED.value), literal(now(), UtcTime))
    chosen = selection.jobs().with_only_columns(Job.id, Job.model, *fixed).order_by(Job.id)
    session.execute(insert(Rerun).from_select(["job_id", "model", "replay_id", "status", "due_at"], chosen))
    if not (jobs := progress(session, replay.id)[1]):
        raise SettingsError("no finished job fits that selection")
    terms = {"selection": replay.selection, "candidate": candidate, "operator": operator}
    chain.record(session, "replay_started", None, replay=replay.id, jobs=jobs, **terms)
    return replay


def find(session: Session, replay_id: int) -> Replay:
    if (replay := session.get(Replay, replay_id)) is None:
        raise SettingsError(f"there is no replay {replay_id}: `wetread replay --list` shows them")
    return replay


def compared(session: Session, rerun: Rerun, verdict: Verdict, comparison: dict[str, Any]) -> None:
    rerun.move(JobStatus.DONE)
    rerun.comparison = comparison
    _end(session, rerun, verdict)


def not_replayable(session: Session, rerun: Rerun, cause: str) -> None:
    rerun.move(JobStatus.FAILED, cause)
    _end(session, rerun, Verdict.NOT_REPLAYABLE)


def take_back(session: Session, rerun: Rerun, reason: str) -> None:
    rerun.requeue(reason)
    if rerun.status == JobStatus.FAILED:
        _end(session, rerun, Verdict.NOT_REPLAYABLE)


def cancel(session: Session, replay: Replay, operator: str) -> None:
    if replay.ended_at:
        raise SettingsError(f"replay {replay.id} has already ended")
    ended = {"status": JobStatus.CANCELLED, "reason": "the replay was cancelled", "lease": None, "due_at": None}
    unfinished = update(Rerun).where(Rerun.replay_id == replay.id, Rerun.status.in_(MOVES))
    session.execute(unfinished.values(verdict=Verdict.NOT_REPLAYABLE, **ended))
    _close(session, replay, cancelled_by=operator)


def progress(session: Session, replay_id: int) -> tuple[int, int]:
    """How many reruns have ended, and how many there are."""
    counts = select(Rerun.status, func.count()).where(Rerun.replay_id == replay_id).group_by(Rerun.status)
    rows = session.execute(counts).all()
    return sum(count for status, count in rows if status not in MOVES), sum(count for _, count in rows)


def verdicts(session: Session, replay_id: int) -> dict[str, int]:
    counts = select(Rerun.verdict, func.count()).where(Rerun.replay_id == replay_id).group_by(Rerun.verdict)
    found = dict(session.execute(counts).all())
    return {verdict: found.get(verdict, 0) for verdict in Verdict}


def summaries(session: Session) -> Iterator[dict[str, Any]]:
    for replay in session.scalars(select(Replay).order_by(Replay.id)).all():
        yield {
            "replay": replay.id,
            "started_at": replay.started_at.isoformat(timespec="seconds"),
            "operator": replay.operator,
            "candidate": replay.candidate,
            "jobs": progress(session, replay.id)[1],
            **verdicts(session, replay.id),
        }


def waiting_models(session: Session, replay_id: int) -> set[str | None]:
    return set(session.scalars(_unfinished(replay_id).with_only_columns(Rerun.model).distinct()))


def rows(session: Session, replay_id: int) -> Iterator[dict[str, Any]]:
    """What the reports say of each job."""
    query = select(Rerun, Job, Study).select_from(Rerun).join(Job).join(Study).where(Rerun.replay_id == replay_id)
    for rerun, job, study in session.execute(query.order_by(Rerun.id).execution_options(yield_per=500)):
        yield {
            "replay": replay_id,
            "job": job.id,
            "created_at": job.created_at.isoformat(timespec="seconds"),
            "study_uid": study.study_uid,
            "accession": study.accession,
            "model": job.model,
            "trial": bool(job.trial),
            "verdict": rerun.verdict,
            "recorded_status": job.status,
            **{"status": job.status, "reason": rerun.reason, "text": None, "files": [], "findings": []},
            **{"flips": [], "differences": [], "largest_change": None, "tolerance": None},
            **(rerun.comparison or {}),
        }


def _unfinished(replay_id: int) -> Select[Rerun]:
    return select(Rerun).where(Rerun.replay_id == replay_id, Rerun.status.in_(MOVES))


def _end(session: Session, rerun: Rerun, verdict: Verdict) -> None:
    rerun.verdict, replay = verdict, rerun.replay
    told = {"replay": replay.id, "candidate": replay.candidate, "verdict": verdict, "reason": rerun.reason}
    chain.record(session, "replayed", rerun.job.study, job=rerun.job_id, comparison=rerun.comparison, **told)
    if session.scalar(_unfinished(replay.id).limit(1)) is None:
        _close(session, replay)


def _close(session: Session, replay: Replay, **details: object) -> None:
    replay.ended_at = now()
    chain.record(session, "replay_ended", None, replay=replay.id, verdicts=verdicts(session, replay.id), **details)
