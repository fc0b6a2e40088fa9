"""A study in a few words: where each live model stands with it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_node.results.presentation.findings import sided_name, urgency_of
from worker.admin.browse.findings import stored_findings
from worker.db import result_queries
from worker.db.states import UNDELIVERED, UNFINISHED, JobStatus
from worker.db.tables import Assessment, Delivery, Job, ReaderVerdict, Result, Study
from worker.storage.local import DataFolder

PASSED_ON = (JobStatus.UNCHANGED, JobStatus.SUPERSEDED)
"""A job that ends so leaves the earlier result as it stands."""


class StudyStatus(StrEnum):
    """What a search can ask for. All but the first and the last say where one model stands with a study."""

    RECEIVING = "receiving"
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FLAGGED = "flagged"
    UNFLAGGED = "unflagged"
    DECLINED = "declined"
    FAILED = "failed"
    UNROUTED = "unrouted"
    CANCELLED = "cancelled"
    WITHDRAWN = "withdrawn"
    UNDELIVERED = "undelivered"


@dataclass(frozen=True)
class RaisedFlag:
    """One flagged finding. Its urgency is `critical`, `urgent` or `routine`."""

    label: str
    name: str
    urgency: str


@dataclass(frozen=True)
class ModelState:
    """Where one live model stands with a study. With no model, it says that nothing was to be read."""

    model: str | None
    job: int
    status: str
    """That of its last job, or `withdrawn`."""
    reason: str | None
    result: int | None
    """Its current result, if it has one."""
    is_draft: bool
    flags: list[RaisedFlag]
    undelivered: int
    judged: bool


@dataclass(frozen=True)
class StudySummary:
    """One patient's part of one study. Nearly always, that is the whole study."""

    number: int
    study_uid: str | None
    accession: str
    patient_id: str
    issuer: str
    received_at: datetime | None
    receiving: bool
    erased: bool
    models: list[ModelState]


def summarise(session: Session, folder: DataFolder, numbers: Sequence[int]) -> list[StudySummary]:
    """The summaries of some studies, in the order of their `numbers`."""
    studies = {study.id: study for study in session.scalars(select(Study).where(Study.id.in_(numbers)))}
    jobs: dict[int, list[Job]] = defaultdict(list)
    results: dict[int, Result] = {}
    for job, result in session.execute(select(Job, Result).outerjoin(Result).where(Job.study_id.in_(numbers))):
        if not job.trial:
            jobs[job.study_id].append(job)
            if result:
                results[job.id] = result
    result_ids = [result.id for result in results.values()]
    deliveries = session.execute(select(Delivery.result_id, Delivery.status).where(Delivery.result_id.in_(result_ids)))
    undelivered = [result for result, status in deliveries if status in UNDELIVERED]
    with_verdict = select(Assessment.result_id).join(ReaderVerdict).where(Assessment.study_id.in_(numbers))
    judged = set(session.scalars(with_verdict))

    def state(of_model: list[Job]) -> ModelState:
        made = [results[job.id] for job in of_model if job.id in results]
        last, latest = of_model[-1], made[-1] if made else None
        if latest and last.status in PASSED_ON:
            last = latest.job
        withdrawn = bool(latest and latest.withdrawn and latest.job is last)
        current = latest if latest and not latest.withdrawn else None
        flags = _flags(folder, current) if current else []
        if current and len(made) > 1:  # The result repeats the flags of images that were pruned before it was made.
            for earlier in filter(None, result_queries.of_pruned(session, current.job)):
                flags += [flag for flag in _flags(folder, earlier) if flag.label not in {one.label for one in flags}]
        return ModelState(
            model=last.model,
            job=last.id,
            status=StudyStatus.WITHDRAWN if withdrawn else last.status,
            reason=None if withdrawn else last.reason,
            result=current.id if current else None,
            is_draft=last.classifier is not None,
            flags=flags,
            undelivered=sum(undelivered.count(result.id) for result in made),
            judged=bool(current and current.id in judged),
        )

    return [_summary(studies[one], [state(of_model) for of_model in _by_model(jobs[one])]) for one in numbers]


def is_waiting(summary: StudySummary) -> bool:
    """Whether something is still to happen to the study by itself."""
    return summary.receiving or any(one.status in UNFINISHED or one.undelivered for one in summary.models)


def _by_model(jobs: list[Job]) -> list[list[Job]]:
    """Each model's jobs, oldest first. The record that nothing was to be read counts only while it is the last."""
    grouped: dict[str | None, list[Job]] = defaultdict(list)
    newest = max((job.id for job in jobs), default=0)
    for job in sorted(jobs, key=lambda job: job.id):
        if job.model or job.id == newest:
            grouped[job.model].append(job)
    return sorted(grouped.values(), key=lambda of_model: of_model[-1].classifier is not None)


def _flags(folder: DataFolder, result: Result) -> list[RaisedFlag]:
    if not any(finding["flagged"] for finding in result.findings):
        return []
    flagged = (finding for finding in stored_findings(folder, result) if finding.flagged)
    return [RaisedFlag(one.label, sided_name(one), urgency_of(one).name.lower()) for one in flagged]


def _summary(study: Study, models: list[ModelState]) -> StudySummary:
    return StudySummary(
        number=study.id,
        study_uid=study.study_uid,
        accession=study.accession,
        patient_id=study.patient_id,
        issuer=study.issuer,
        received_at=study.opened_at,
        receiving=study.quiet_at is not None,
        erased=study.erased,
        models=models,
    )
