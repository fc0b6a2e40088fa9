"""One study in full: its patient, each model's result or why there is none, its pictures and its history."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError
from dicom_node.results.document import from_json
from dicom_node.results.presentation import draft, wording
from dicom_node.results.presentation.findings import by_urgency, reliability, sided_name, urgency_of
from dicom_node.results.presentation.images import coverage_lines
from dicom_node.results.report import Finding, Report
from worker.admin.browse.findings import kept_bundle, stored_findings
from worker.admin.browse.study.history import Step, history_of
from worker.admin.browse.study.pictures import StudyPicture, pictures_of
from worker.admin.browse.summaries import ModelState, StudyStatus, StudySummary, summarise
from worker.audit import chain, events
from worker.db.states import UNDELIVERED
from worker.db.tables import Assessment, Delivery, Instance, Job, ReaderVerdict, Result, Study, VerdictNote
from worker.intake.records import passed_over
from worker.storage.local import DataFolder


@dataclass(frozen=True)
class StudyHeading:
    """What the study's newest object says of the patient and the study. The database holds none of it."""

    patient_name: str = ""
    birth_date: date | None = None
    sex: str = ""
    study_date: date | None = None
    description: str = ""


@dataclass(frozen=True)
class ShownFinding:
    """One finding of a result, with the words for it. `flagged` is null if it is not assessed."""

    label: str
    name: str
    score: float
    threshold: float | None
    flagged: bool | None
    borderline: bool
    urgency: str
    reliability: str | None


@dataclass(frozen=True)
class DeliveryState:
    """Where a result's objects for one destination stand."""

    destination: str
    status: str
    objects: int
    error: str | None


@dataclass(frozen=True)
class GivenVerdict:
    """What one reader said of a result."""

    reader: str
    given_at: datetime
    present: dict[str, bool]
    note: str | None


@dataclass(frozen=True)
class ModelDetail:
    """One live model's work on the study."""

    state: ModelState
    title: str
    bundle: str | None
    reason: str | None
    """Why there is no result, or why images were not read."""
    result_job: int | None
    """The job that made the current result."""
    findings: list[ShownFinding]
    draft: str | None
    notes: list[str]
    """What the result lacks, and how much of a slide or a recording was read."""
    notices: list[str]
    """How far the result can be trusted."""
    deliveries: list[DeliveryState]
    verdicts: list[GivenVerdict]


@dataclass(frozen=True)
class StudyDetail:
    """All that is known of one study."""

    summary: StudySummary
    heading: StudyHeading
    models: list[ModelDetail]
    passed_over: dict[str, list[str]]
    """For each reason, the routes that did not take an object of the study for it."""
    pictures: list[StudyPicture]
    objects: int
    """How many of its objects are stored."""
    history: list[Step]
    views: list[Step]
    other_parts: list[int]
    """The numbers of other patients' parts of the same Study Instance UID."""


def detail_of(session: Session, folder: DataFolder, study: Study) -> StudyDetail:
    """Gather what is known of a study."""
    (summary,) = summarise(session, folder, [study.id])
    results = {one.model: session.get_one(Result, one.result) for one in summary.models if one.result}
    reports = {model: _report(folder, result) for model, result in results.items()}
    classified = [(result, reports[model]) for model, result in results.items() if not result.job.classifier]
    pictures, objects = pictures_of(session, folder, study, classified)
    history, views = history_of(session, study.id)
    same_uid = select(Study.id).where(Study.study_uid == (study.study_uid or ""), Study.id != study.id, ~Study.erased)
    return StudyDetail(
        summary=summary,
        heading=_heading(session, folder, study, [report for report in reports.values() if report]),
        models=[_model(session, folder, one, results.get(one.model), reports.get(one.model)) for one in summary.models],
        passed_over=passed_over.of_study(session, study.id),
        pictures=pictures,
        objects=objects,
        history=history,
        views=views,
        other_parts=list(session.scalars(same_uid)),
    )


def _report(folder: DataFolder, result: Result) -> Report | None:
    """A result's document. Release 0.1.0 stored none, and an erased patient's is gone."""
    if result.document_sha256:
        with suppress(FileNotFoundError, UnreadableError):
            return from_json(folder.result_document(result.document_sha256).read_bytes())
    return None


def _heading(session: Session, folder: DataFolder, study: Study, reports: list[Report]) -> StudyHeading:
    stored = select(Instance.sha256).where(Instance.study_id == study.id, ~Instance.pruned)
    header = reports[0].source if reports else None
    if newest := session.scalar(stored.order_by(Instance.current.desc(), Instance.id.desc()).limit(1)):
        with suppress(UnreadableError, OSError):
            header = Header.read(folder.instance(newest))
    if header is None:
        return StudyHeading()
    return StudyHeading(
        patient_name=" = ".join(filter(None, map(_as_name, header.text("PatientName").split("=")))),
        birth_date=header.date("PatientBirthDate"),
        sex=header.text("PatientSex"),
        study_date=header.study_date,
        description=header.text("StudyDescription"),
    )


def _as_name(components: str) -> str:
    """One group of a person's name (PS3.5 6.2.1), as `Family, Given Middle`."""
    family, *rest = components.split("^")
    return ", ".join(filter(None, [family, " ".join(filter(None, rest))]))


def _model(
    session: Session, folder: DataFolder, state: ModelState, result: Result | None, report: Report | None
) -> ModelDetail:
    job = result.job if result else session.get_one(Job, state.job)
    bundle = kept_bundle(folder, job.bundle) if job.bundle else None
    findings = by_urgency(report.findings) if report else stored_findings(folder, result) if result else []
    read = report if report and report.status == "done" else None
    coverage = [line for image in read.images for line in coverage_lines(image)] if read else []
    return ModelDetail(
        state=state,
        title=bundle.manifest.title if bundle else state.model or "",
        bundle=bundle.manifest.name if bundle else None,
        reason=_why_withdrawn(session, job) if state.status == StudyStatus.WITHDRAWN else state.reason,
        result_job=job.id if result else None,
        findings=[_shown(finding, from_document=report is not None) for finding in findings],
        draft=draft.as_text(report) if report else None,
        notes=[*wording.standing(read), *coverage] if read else [],
        notices=wording.notices(read) if read else [wording.NOTICE] if findings else [],
        deliveries=_deliveries(session, job),
        verdicts=_verdicts(session, result) if result else [],
    )


def _shown(finding: Finding, from_document: bool) -> ShownFinding:
    return ShownFinding(
        label=finding.label,
        name=sided_name(finding),
        score=finding.score,
        threshold=finding.threshold,
        flagged=finding.flagged,
        borderline=finding.borderline,
        urgency=urgency_of(finding).name.lower(),
        reliability=reliability(finding) if finding.flagged and from_document else None,
    )


def _why_withdrawn(session: Session, job: Job) -> str | None:
    records = filter(chain.is_intact, chain.of_study(session, job.study_id, "withdrawn"))
    withdrawals = (event for event in map(chain.event_of, records) if isinstance(event, events.Withdrawn))
    return next((event.reason for event in withdrawals if event.job == job.id), None)


def _deliveries(session: Session, job: Job) -> list[DeliveryState]:
    rows = session.scalars(select(Delivery).join(Result).where(Result.job_id == job.id)).all()
    counts = Counter((row.destination, row.status) for row in rows)
    errors = {(row.destination, row.status): row.error for row in rows if row.error and row.status in UNDELIVERED}
    return [DeliveryState(*key, count, errors.get(key)) for key, count in sorted(counts.items())]


def _verdicts(session: Session, result: Result) -> list[GivenVerdict]:
    query = select(ReaderVerdict, VerdictNote.text).select_from(ReaderVerdict).join(Assessment).outerjoin(VerdictNote)
    rows = sorted(session.execute(query.where(Assessment.result_id == result.id)), key=lambda row: row[0].id)
    return [GivenVerdict(verdict.reader, verdict.given_at, verdict.present, note) for verdict, note in rows]
