"""Pairing each result of a trial with the live service's result for the same study."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Row, Select, select
from sqlalchemy.orm import Session

from models import progress
from worker.db.job_filter import JobFilter
from worker.db.states import UNFINISHED, JobStatus
from worker.db.tables import Job, Result, Study
from worker.routing.deployments import LIVE


class Scored(NamedTuple):
    """One finding of one result."""

    score: float
    flagged: bool | None
    """None if the bundle has no threshold for it."""


class Reading(NamedTuple):
    """What one job made of a study."""

    job: int
    revision: int
    bundle: str
    status: str
    findings: dict[str, Scored]


class Pair(NamedTuple):
    """One study with both readings."""

    study_uid: str
    accession: str
    patient_key: str
    live: Reading
    trial: Reading

    @property
    def both_scored(self) -> bool:
        """Whether neither declined the study or failed on it."""
        return self.live.status == self.trial.status == JobStatus.DONE


class Pairing(NamedTuple):
    """A trial's studies. Those that cannot be paired are counted by the reason."""

    pairs: list[Pair]
    unpaired: Counter[str]


def pair_up(session: Session, wanted: JobFilter, trial: str) -> Pairing:
    """Pair the last result of each study among a trial's `wanted` jobs.

    Its partner is the live result that stood when the trial read the study. So a later reread changes nothing.
    """
    tried = wanted.jobs().where(Job.trial == trial, ~Study.erased)
    studies = tried.with_only_columns(Job.study_id).correlate(None)
    beside = select(Job).join(Study).where(Job.study_id.in_(studies), Job.model == wanted.model, Job.trial == LIVE)
    live = defaultdict(list)
    for row in progress.tracked(_rows(session, beside), "Reading live results"):
        live[row.study_id].append(_reading(row))
    last: dict[int, Pair | str] = {}
    for row in progress.tracked(_rows(session, tried), "Reading the trial's results"):
        last[row.study_id] = _paired(row, live[row.study_id])
    pairs = [one for one in last.values() if isinstance(one, Pair)]
    return Pairing(pairs, Counter(one for one in last.values() if isinstance(one, str)))


def _rows(session: Session, jobs: Select[Job]) -> Iterator[Row[Any]]:
    """Of these jobs, those that made a result or are still to, oldest first."""
    query = jobs.outerjoin(Result, Result.job_id == Job.id).where(Result.id.is_not(None) | Job.status.in_(UNFINISHED))
    columns = query.with_only_columns(
        *(Job.id, Job.study_id, Job.revision, Job.bundle, Job.status),
        *(Study.study_uid, Study.accession, Study.patient_key, Result.findings, Result.withdrawn),
    )
    yield from session.execute(columns.order_by(Job.id).execution_options(yield_per=1000))


def _reading(row: Row[Any]) -> Reading:
    findings = {sys.intern(one["label"]): Scored(one["score"], one["flagged"]) for one in row.findings or ()}
    return Reading(row.id, row.revision, row.bundle, row.status, findings)


def _paired(row: Row[Any], live: list[Reading]) -> Pair | str:
    """A trial's job with its partner, or the reason why it has none."""
    if row.withdrawn:
        return "withdrawn"
    if not live:
        return "not read by the live service"
    # A trial that has a route of its own can get a study before the live service does.
    partner = next((one for one in reversed(live) if one.revision <= row.revision), live[0])
    if row.status in UNFINISHED or partner.status in UNFINISHED:
        return "still queued"
    return Pair(row.study_uid, row.accession, row.patient_key, partner, _reading(row))
