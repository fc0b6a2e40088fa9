"""Choosing jobs. Every command and page that takes dates, a study or a finding chooses with this one filter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

from sqlalchemy import ColumnElement, Select, func, select

from worker.db.tables import Flag, Job, Result, Study
from worker.errors import InvalidRequestError

_YEARS = range(1970, 3000)


@dataclass(frozen=True)
class JobFilter:
    """Which jobs are wanted. Every condition that is given must hold."""

    status: str | None = None
    model: str | None = None
    study_uid: str | None = None
    since: date | None = None
    """The first day on which a job was made, in local time. That is when its study had arrived."""
    until: date | None = None
    """The last such day."""
    accession: str | None = None
    patient_id: str | None = None
    finding: str | None = None
    """The label of a finding that the job's result flags."""
    bundles: Sequence[str] | None = None
    """The digests of bundles, one of which the job ran. A draft also runs its classifier's."""

    def __post_init__(self) -> None:
        if any(day and day.year not in _YEARS for day in (self.since, self.until)):
            raise InvalidRequestError(f"a date must be in the years {_YEARS[0]} to {_YEARS[-1]}")
        if self.since and self.until and self.since > self.until:
            raise InvalidRequestError(f"the period ends on {self.until}, before it begins on {self.since}")
        # An unset variable in a script would otherwise choose every study that has no such number.
        for name, value in (("accession number", self.accession), ("patient ID", self.patient_id)):
            if value is not None and not value.strip():
                raise InvalidRequestError(f"the {name} is empty")

    def jobs(self) -> Select[Job]:
        """The query for the wanted jobs, joined to their studies."""
        query = select(Job).join(Study, Job.study_id == Study.id).where(*self._of_study(), *self._period())
        for column, wanted in ((Job.status, self.status), (Job.model, self.model)):
            if wanted is not None:
                query = query.where(column == wanted)
        if self.finding is not None:
            flags = select(Flag.id).join(Result).where(Result.job_id == Job.id, Flag.label == self.finding)
            query = query.where(flags.correlate(Job).exists())
        if self.bundles is not None:
            query = query.where(Job.bundle.in_(self.bundles) | Job.classifier.in_(self.bundles))
        return query

    def studies(self) -> Select[Study]:
        """The query for the studies that have a wanted job. If only a study is described, it need have no job yet."""
        if replace(self, study_uid=None, accession=None, patient_id=None) == JobFilter():
            return select(Study).where(*self._of_study())
        return select(Study).where(Study.id.in_(self.jobs().with_only_columns(Job.study_id).correlate(None)))

    def _of_study(self) -> list[ColumnElement[bool]]:
        conditions = []
        if self.study_uid is not None:
            conditions.append(Study.study_uid == self.study_uid.strip())
        if self.accession is not None:
            conditions.append(Study.has_accession(self.accession.strip()))
        if self.patient_id is not None:
            conditions.append(Study.patient_id == self.patient_id.strip())
        return conditions

    def _period(self) -> list[ColumnElement[bool]]:
        """The conditions on the date, and the range of IDs that they give.

        Lists are in the order of the IDs. Without the range, each page would walk through the jobs of other years.
        """
        within = []
        if self.since:
            within.append(Job.created_at >= start_of(self.since))
        if self.until:
            within.append(Job.created_at < start_of(self.until + timedelta(days=1)))
        if not within or self._of_study():
            return within
        # The addition makes the database use the index of the dates, and not look for the first ID that fits.
        first, last = (select(end(Job.id + 0)).where(*within).correlate(None) for end in (func.min, func.max))
        return [*within, Job.id.between(first.scalar_subquery(), last.scalar_subquery())]


def start_of(day: date) -> datetime:
    """The midnight at which a day begins, in local time."""
    return datetime.combine(day, time()).astimezone()
