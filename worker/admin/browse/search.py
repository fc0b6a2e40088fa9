"""Searching for studies. Those with a recent, urgent flag that no reader has judged come first, then the newest."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from sqlalchemy import ColumnElement, Select, exists, func, select
from sqlalchemy.orm import Session, aliased

from dicom_node.dataset.header import printable
from dicom_node.results.presentation.findings import Urgency
from models.bundle.folders import Bundle
from worker.admin.browse.findings import labels_with
from worker.admin.browse.summaries import PASSED_ON, StudyStatus
from worker.db.job_filter import JobFilter, start_of
from worker.db.paging import Page, page_of
from worker.db.states import UNDELIVERED
from worker.db.tables import Assessment, Delivery, Flag, Job, ReaderVerdict, Result, Study
from worker.routing.deployments import LIVE

URGENT_DAYS = 3
"""For so many days after its own, an urgent flag stays on top. Later it would only bury the new ones."""
_RARE = 3000
MAX_ID = 2**31 - 1
_GROUP = MAX_ID + 1
"""A place in the list is a study's ID, plus this times the number of its group: critical, urgent, or the rest."""
LAST_PLACE = 3 * _GROUP - 1


def _tidied(value: Any) -> Any:
    """A form sends an empty text for a field that was not filled in."""
    return printable(value.encode(errors="replace").decode()) or None if isinstance(value, str) else value


GivenText = Annotated[Annotated[str, Field(max_length=256)] | None, BeforeValidator(_tidied)]
GivenDay = Annotated[date | None, BeforeValidator(_tidied)]


class StudySearch(BaseModel):
    """Which studies are wanted. Every condition that is given must hold."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text: GivenText = Field(None, description="An accession number, a patient ID or a Study Instance UID, in full.")
    accession: GivenText = Field(
        None, description="An accession number that the study has, or had before a correction."
    )
    patient_id: GivenText = Field(None, description="A patient ID.")
    study_uid: GivenText = Field(None, description="A Study Instance UID.")
    since: GivenDay = Field(None, description="The first day on which the study arrived or changed, in local time.")
    until: GivenDay = Field(None, description="The last such day.")
    model: GivenText = Field(
        None, description="A model that has a job for the study. It also narrows status and finding."
    )
    status: Annotated[StudyStatus | None, BeforeValidator(_tidied)] = Field(None, description="Where it stands.")
    finding: GivenText = Field(None, description="The label of a finding that a current result flags.")

    @property
    def names_a_patient(self) -> bool:
        """Whether it looks for one patient or one study."""
        return any((self.text, self.accession, self.patient_id, self.study_uid))

    def check_period(self) -> None:
        """Raise InvalidRequestError if the dates are no period."""
        JobFilter(since=self.since, until=self.until)


def find(session: Session, search: StudySearch, bundles: Iterable[Bundle], after: int, limit: int) -> Page[int]:
    """A page of the IDs of the wanted studies. The `bundles` say which findings are urgent."""
    wanted, bundles = select(Study.id).where(*_conditions(session, search)).order_by(Study.id.desc()), list(bundles)
    critical, urgent = (labels_with(urgency, bundles) for urgency in (Urgency.CRITICAL, Urgency.URGENT))
    groups = [
        Study.id.in_(_unjudged(critical)),
        Study.id.in_(_unjudged(urgent)) & Study.id.not_in(_unjudged(critical)),
        Study.id.not_in(_unjudged(critical | urgent)),
    ]
    first_group, below = divmod(after, _GROUP)
    rows: list[tuple[int, int]] = []
    for number, in_group in enumerate(groups):
        if number >= first_group and len(rows) <= limit:
            query = wanted.where(in_group).limit(limit + 1 - len(rows))
            if after and number == first_group:
                query = query.where(Study.id < below)
            rows += [(number * _GROUP + study, study) for study in session.scalars(query)]
    return page_of(rows, limit)


def _unjudged(labels: set[str]) -> Select[int]:
    """The query for studies in which one of these findings was lately flagged, and that have no verdict on it."""
    first_day = (date.today() - timedelta(days=URGENT_DAYS)).isoformat()
    # The addition makes the database start from the recent days, and not from all flags that there ever were.
    flagged = exists().where(Flag.result_id == Assessment.result_id, (Flag.label + "").in_(labels))
    judged = exists().where(ReaderVerdict.assessment_id == Assessment.id)
    recent = Assessment.day.between(first_day, date.max.isoformat())
    return select(Assessment.study_id).where(recent, Assessment.flagged, Assessment.current, flagged, ~judged)


def _conditions(session: Session, search: StudySearch) -> Iterator[ColumnElement[bool]]:
    if text := search.text:
        by_id, by_uid = (
            select(Study.id).where(one == text).correlate(None) for one in (Study.patient_id, Study.study_uid)
        )
        by_accession = select(Study.id).where(Study.has_accession(text)).correlate(None)
        yield Study.id.in_(by_id.union(by_uid, by_accession))
    if search.accession:
        yield Study.has_accession(search.accession)
    if search.patient_id:
        yield Study.patient_id == search.patient_id
    if search.study_uid:
        yield Study.study_uid == search.study_uid
    yield from _in_period(search)
    if search.finding:
        flags = select(Assessment.study_id).join(Flag, Flag.result_id == Assessment.result_id)
        yield Study.id.in_(flags.where(Flag.label == search.finding, Assessment.current, *_of_model(search)))
    if search.status:
        yield _has_status(session, search, search.status)
    if search.model:
        yield exists().where(Job.study_id == Study.id, Job.model == search.model, Job.trial == LIVE)


def _in_period(search: StudySearch) -> Iterator[ColumnElement[bool]]:
    search.check_period()
    within = []
    if search.since:
        within.append(Study.opened_at >= start_of(search.since))
    if search.until:
        within.append(Study.opened_at < start_of(search.until + timedelta(days=1)))
    yield from within
    if within and not search.names_a_patient:  # As in `JobFilter`: the range of IDs saves a walk through other years.
        first, last = (select(end(Study.id + 0)).where(*within).correlate(None) for end in (func.min, func.max))
        yield Study.id.between(first.scalar_subquery(), last.scalar_subquery())


def _of_model(search: StudySearch) -> list[ColumnElement[bool]]:
    return [Assessment.model == search.model] if search.model else []


def _has_status(session: Session, search: StudySearch, status: StudyStatus) -> ColumnElement[bool]:
    live = [Job.trial == LIVE, *([Job.model == search.model] if search.model else [])]
    match status:
        case StudyStatus.RECEIVING:
            return Study.quiet_at.is_not(None)
        case StudyStatus.FLAGGED | StudyStatus.UNFLAGGED | StudyStatus.DONE:
            flagged = [] if status == StudyStatus.DONE else [Assessment.flagged == (status == StudyStatus.FLAGGED)]
            return exists().where(Assessment.study_id == Study.id, Assessment.current, *flagged, *_of_model(search))
        case StudyStatus.UNDELIVERED:
            waiting = select(Job.study_id).join(Result).join(Delivery).where(Delivery.status.in_(UNDELIVERED), *live)
            return Study.id.in_(waiting)
        case StudyStatus.WITHDRAWN:
            jobs = select(Result.job_id).where(Result.withdrawn)
            return Study.id.in_(select(Job.study_id).where(Job.id.in_(jobs), *live, _is_last()))
    # For a rare status, it is quickest to start from its jobs. For a common one, the newest studies soon fill a page.
    if session.scalar(select(Job.id).where(Job.status == status.value).offset(_RARE).limit(1)) is None:
        return Study.id.in_(select(Job.study_id).where(Job.status == status.value, *live, _is_last()))
    return exists().where(Job.study_id == Study.id, Job.status + "" == status.value, *live, _is_last())


def _is_last() -> ColumnElement[bool]:
    """The condition that no later job has taken a job's place."""
    later = aliased(Job)
    same_model = (later.model == Job.model) | Job.model.is_(None)
    return ~exists().where(
        later.study_id == Job.study_id,
        later.id > Job.id,
        later.trial == LIVE,
        same_model,
        later.status.not_in(PASSED_ON),
    )
