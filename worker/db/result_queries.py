"""Queries for stored results."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, contains_eager

from worker.db.tables import Instance, Job, Result, Study
from worker.routing.deployments import Deployment


def history(session: Session, study_id: int, deployment: Deployment) -> list[Result]:
    """One deployment's results for one study, oldest first."""
    query = select(Result).join(Job).where(Job.of(study_id, deployment)).options(contains_eager(Result.job))
    return sorted(session.scalars(query), key=lambda result: result.id)


def latest(session: Session, study_id: int, deployment: Deployment) -> Result | None:
    """One deployment's newest result for one study."""
    return next(reversed(history(session, study_id, deployment)), None)


def of_pruned(session: Session, job: Job) -> list[Result | None]:
    """For each image that the job lacks only because it was pruned, the last valid result that read it."""
    pruned = select(Instance).where(Instance.study_id == job.study_id, Instance.current, Instance.pruned)
    found = []
    for instance in session.scalars(pruned).all():
        if job.deployment.key in instance.decisions:
            copies = versions_of(session, instance.sop_instance_uid)
            valid = [one for one in history(session, job.study_id, job.deployment) if not one.withdrawn]
            found.append(next((one for one in reversed(valid) if copies.intersection(one.job.inputs)), None))
    return found


def pruned_flags(session: Session, job: Job) -> list[str]:
    """The findings that were flagged when the job's pruned images were read."""
    found = (finding for result in of_pruned(session, job) if result for finding in result.findings)
    return sorted({finding["label"] for finding in found if finding["flagged"]})


def of_job(session: Session, job_id: int) -> Result | None:
    """The result that a job made, if any."""
    return session.scalar(select(Result).where(Result.job_id == job_id))


def of_study(session: Session, study: Study) -> Sequence[Result]:
    """The results of all deployments for one study, oldest first."""
    return session.scalars(select(Result).join(Job).where(Job.study == study).order_by(Result.id)).all()


def versions_of(session: Session, sop_instance_uid: str | None) -> set[str]:
    """The SHA-256 digests of all files that arrived with this SOP Instance UID."""
    return set(session.scalars(select(Instance.sha256).where(Instance.sop_instance_uid == sop_instance_uid)))
