"""Studies and flag rates over time."""

from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import pairwise

from sqlalchemy import func, select

from worker.db.job_filter import JobFilter, start_of
from worker.db.tables import Assessment, Job, Study
from worker.service import Service


@dataclass
class FlagCount:
    """How many current results one model has for a period, and how many of them flag something."""

    results: int = 0
    flagged: int = 0


@dataclass(frozen=True)
class Period:
    """What arrived in some days."""

    first_day: date
    studies: int
    models: dict[str, FlagCount] = field(default_factory=dict)


class TrendService(Service):
    """Counts over time. They name no patient."""

    def periods(self, count: int, days: int) -> list[Period]:
        """So many periods of so many days each, oldest first. The last one ends with today."""
        starts = [date.today() + timedelta(days=1 - days * back) for back in range(count, -1, -1)]
        arrived = (
            select(func.count()).where(Study.opened_at >= start_of(first), Study.opened_at < start_of(end))
            for first, end in pairwise(starts)
        )
        group = (Assessment.day, Assessment.model, Assessment.flagged)
        in_all = Assessment.day.between(starts[0].isoformat(), date.today().isoformat())
        assessed = select(*group, func.count()).where(in_all, Assessment.current).group_by(*group)
        with self.database.read() as session:
            counts = session.execute(select(*(one.scalar_subquery() for one in arrived))).one()
            periods = [Period(first, studies) for first, studies in zip(starts, counts, strict=False)]
            for day, model, flagged, results in session.execute(assessed):
                period = periods[bisect_right(starts, date.fromisoformat(day)) - 1]
                of_model = period.models.setdefault(model, FlagCount())
                of_model.results += results
                of_model.flagged += results if flagged else 0
        return periods

    def start_of_latest(self, trial: str, jobs: int, days: int) -> date:
        """The day on which a trial's latest so many jobs begin, but at most so many days ago."""
        earliest = date.today() - timedelta(days=days)
        query = JobFilter(since=earliest).jobs().where(Job.trial == trial).with_only_columns(Job.created_at)
        with self.database.read() as session:
            first = session.scalar(query.order_by(Job.id.desc()).offset(jobs).limit(1))
        return first.astimezone().date() if first else earliest
