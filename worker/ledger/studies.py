"""A study's life: it opens, is revised by each change, and closes into jobs after its quiet time."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Select, bindparam, select, update
from sqlalchemy.orm import Session

from dicom_node.header import INDEX_FILE, Header
from worker.ledger import audit, jobs
from worker.ledger.states import OUTCOMES, JobStatus
from worker.ledger.tables import Instance, Job, Study, now
from worker.router import Order, plan

_OF_PATIENT = select(Study).where(Study.patient_key == bindparam("key"))
_PARSED = _OF_PATIENT.where(Study.study_uid == bindparam("uid"))
_UNPARSED = _OF_PATIENT.where(Study.study_uid.is_(None))


def find_or_open(session: Session, header: Header | None, sha256: str, quiet_at: datetime) -> Study:
    study_uid, key = (header.study_uid, audit.digest(header.patient)) if header else (None, sha256)
    study = session.scalar(_PARSED if header else _UNPARSED, {"uid": study_uid, "key": key})
    if study is None:
        patient_id, issuer, accession = (
            header.text(keyword) if header else "" for keyword in ("PatientID", "IssuerOfPatientID", "AccessionNumber")
        )
        study = Study(
            study_uid=study_uid,
            patient_key=key,
            patient_id=patient_id,
            issuer=issuer,
            accession=accession,
            revision=1,
            quiet_at=quiet_at,
        )
        session.add(study)
        session.flush()
    return study


def revise(session: Session, study: Study, quiet_at: datetime) -> None:
    """The study has changed. Jobs for what it was lose their leases, so they can commit nothing."""
    if study.quiet_at is None:
        study.revision += 1
        for job in jobs.unfinished(session, study):
            jobs.call_off(session, job, JobStatus.SUPERSEDED, "the study changed")
    study.quiet_at = quiet_at


def stands_failed(session: Session, study: Study) -> bool:
    """Whether a model's last word on the study is a failure. Sending the image again then asks for another try."""
    said = session.execute(select(Job.model, Job.status).where(Job.study == study).order_by(Job.id))
    last = {model: status for model, status in said if status in (*OUTCOMES, JobStatus.CANCELLED)}
    return not {JobStatus.FAILED, JobStatus.CANCELLED}.isdisjoint(last.values())


def hold_open(session: Session, study_ids: Collection[int], until: datetime) -> None:
    """Other patients' parts of the same studies wait too: a correction may be emptying them, image by image."""
    uids = session.scalars(select(Study.study_uid).where(Study.id.in_(study_ids))).all()
    session.execute(update(Study).where(Study.study_uid.in_(uids), Study.quiet_at < until).values(quiet_at=until))


def quiet(limit: int) -> Select[Study]:
    return select(Study).where(Study.quiet_at <= now()).order_by(Study.quiet_at).limit(limit)


def close(session: Session, study: Study, settings_sha256: str) -> None:
    """Queue a job for each model that has images to read, or record why there is none."""
    study.quiet_at = None
    instances = session.scalars(
        select(Instance).where(Instance.study == study, Instance.current, ~Instance.pruned).order_by(Instance.id)
    ).all()
    planned = plan({one.sha256: {model: Order(**order) for model, order in one.orders.items()} for one in instances})
    for job in [_reading_job(model, *work) for model, work in planned.items()] or [_idle_job(study, instances)]:
        job.settings_sha256 = settings_sha256
        jobs.add(session, study, job)


def _reading_job(model: str, order: Order, inputs: list[str]) -> Job:
    return Job(
        status=JobStatus.QUEUED,
        model=model,
        bundle=order.bundle,
        classifier=order.classifier,
        route=order.route,
        priority=order.priority,
        destinations=order.destinations,
        inputs=inputs,
        due_at=now(),
    )


def _idle_job(study: Study, instances: Collection[Instance]) -> Job:
    if not instances:
        return Job(status=JobStatus.SUPERSEDED, reason="its images now belong to another patient or study")
    reasons = Counter(instance.reason for instance in instances)
    unparsable = study.study_uid is None and INDEX_FILE not in reasons
    return Job(
        status=JobStatus.FAILED if unparsable else JobStatus.UNROUTED,
        reason="; ".join(
            f"{reason} ({count} objects)" if count > 1 else f"{reason}" for reason, count in reasons.items()
        ),
    )
