"""Studies: one opens with its first object, gets a new revision with each change, and closes into jobs once it is
quiet.

If one Study Instance UID holds several patients, each patient's part is a study row of its own.
"""

import uuid
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from dicom_node.dataset.header import INDEX_FILE, Header, may_be_one_patient
from worker.audit import hashing
from worker.db.states import OUTCOMES, JobStatus
from worker.db.tables import Delivery, FormerAccession, Instance, Job, Result, Study, now
from worker.delivery.destinations import current_name
from worker.intake.reloading.in_force import Configuration
from worker.jobs.queue import transitions
from worker.routing.deployments import Deployment
from worker.routing.router import RouteDecision

_PARTS = select(Study).where(Study.study_uid == bindparam("uid"))
_STORED = (
    select(Instance)
    .where(Instance.study_id == bindparam("study"), Instance.current, ~Instance.pruned)
    .order_by(Instance.id)
)
_UNPARSED = select(Study).where(Study.study_uid.is_(None), Study.patient_key == bindparam("key"))


def of_unparsed(session: Session, sha256: str, quiet_at: datetime) -> Study:
    """The study row of an object that could not be parsed. It is found by the file's SHA-256."""
    return session.scalar(_UNPARSED, {"key": sha256}) or _open(session, None, sha256, ("", "", ""), quiet_at)


def find_or_open(session: Session, header: Header, holding: Sequence[Study], pulled: bool, quiet_at: datetime) -> Study:
    """The study row of a new object. `holding` are the rows that have a version of the same image.

    An ID with an issuer and the same ID without one are two patients. They are one only if a copy of one image shows
    it, or the archive that the study is pulled from.
    """
    key = hashing.digest(header.patient)
    parts = [part for part in of_uid(session, header.study_uid) if may_hold(part, header)]
    fitting = [part for part in parts if part in holding]
    fitting += [part for part in parts if part.patient_key == key]
    fitting += [part for part in parts if part.patient == header.patient or (pulled and len(parts) == 1)]
    # A patient with no ID is told apart by name, which is kept out of the database.
    patient_id, issuer, universal_issuer = header.patient if header.patient[0] else ("", "", "")
    if not fitting:
        return _open(session, header.study_uid, key, (patient_id, issuer, universal_issuer), quiet_at)
    study = fitting[0]
    study.issuer, study.universal_issuer = study.issuer or issuer, study.universal_issuer or universal_issuer
    return study


def may_hold(study: Study, header: Header) -> bool:
    """Whether the object is of this study and patient, apart from an issuer that only one of them states."""
    same_patient = study.patient_key == hashing.digest(header.patient) or (
        bool(study.patient_id) and may_be_one_patient(study.patient, header.patient)
    )
    return study.study_uid == header.study_uid and same_patient


def note_accession(session: Session, study: Study, accession: str) -> None:
    """Give the study the accession number of its newest object. It can still be found by those that it had."""
    if not accession or accession == study.accession:
        return
    if study.accession:
        former = {"study_id": study.id, "accession": study.accession}
        if not session.scalar(select(FormerAccession.id).filter_by(**former)):
            session.add(FormerAccession(**former))
    study.accession = accession


def revise(session: Session, study: Study, quiet_at: datetime) -> None:
    """Open the study again, because it has changed. Its unfinished jobs are superseded, so they can commit nothing."""
    if study.quiet_at is None:
        study.revision += 1
        study.opened_at = now()
        for job in transitions.unfinished(session, study):
            transitions.end(session, job, JobStatus.SUPERSEDED, "the study changed")
    study.quiet_at = quiet_at


def forget(session: Session, study: Study) -> None:
    """Remove all that identifies the patient from a study that has no objects left."""
    session.execute(delete(FormerAccession).where(FormerAccession.study_id == study.id))
    study.patient_id = study.issuer = study.universal_issuer = study.accession = ""
    # The key is a hash of the ID, which trying every ID would undo.
    study.patient_key = uuid.uuid4().hex
    study.erased, study.quiet_at = True, None


def last_job_failed(session: Session, study: Study) -> bool:
    """Whether a deployment's last job for the study failed or was cancelled. Sending an image again then retries it."""
    jobs = session.scalars(select(Job).where(Job.study == study).order_by(Job.id))
    last = {job.deployment: job.status for job in jobs if job.status in (*OUTCOMES, JobStatus.CANCELLED)}
    return not {JobStatus.FAILED, JobStatus.CANCELLED}.isdisjoint(last.values())


def of_uid(session: Session, study_uid: str) -> Sequence[Study]:
    """All patients' parts of a study."""
    return session.scalars(_PARTS, {"uid": study_uid}).all()


def close(session: Session, study: Study, configuration: Configuration) -> None:
    """Close the study: queue a job for each deployment that has images to read, or record why there is none."""
    study.quiet_at = None
    instances = stored_instances(session, study)
    planned = planned_jobs(session, study, instances, configuration, first=study.revision == 1)
    for job in planned or [_idle_job(study, instances)]:
        job.settings_sha256 = configuration.sha256
        transitions.add(session, study, job)


def stored_instances(session: Session, study: Study) -> Sequence[Instance]:
    """The current versions of the study's objects whose files are still there, oldest first."""
    return session.scalars(_STORED, {"study": study.id}).all()


def planned_jobs(
    session: Session, study: Study, instances: Sequence[Instance], configuration: Configuration, first: bool = False
) -> list[Job]:
    """A new job for each deployment that is to read some of these objects. None is added to the session.

    A destination that was to get an earlier result gets the next one too, whichever route asks for it. Otherwise it
    would go on showing the old one as current. A study's `first` jobs have no earlier ones to look for.
    """
    jobs, decisions = [], {one.sha256: _decisions_of(one) for one in instances}
    for deployment, (decision, inputs) in configuration.router.plan(decisions).items():
        earlier = set() if first else _earlier_destinations(session, study, deployment)
        job = _reading_job(deployment, decision, inputs)
        job.destinations = decision.destinations | {
            name: kinds for name, kinds in configuration.settings.wanted_objects.items() if name in earlier
        }
        jobs.append(job)
    return jobs


def _open(session: Session, study_uid: str | None, key: str, patient: tuple[str, ...], quiet_at: datetime) -> Study:
    study = Study(study_uid=study_uid, patient_key=key, accession="", revision=1, quiet_at=quiet_at)
    study.patient_id, study.issuer, study.universal_issuer = patient
    session.add(study)
    session.flush()
    return study


def _decisions_of(instance: Instance) -> dict[Deployment, RouteDecision]:
    return {Deployment.from_key(key): RouteDecision(**decision) for key, decision in instance.decisions.items()}


def _earlier_destinations(session: Session, study: Study, deployment: Deployment) -> set[str | None]:
    ordered = session.scalars(select(Job.destinations).where(Job.of(study.id, deployment)))
    served = select(Delivery.destination).join(Result).join(Job).where(Job.of(study.id, deployment))
    names = {name for destinations in ordered for name in destinations} | set(session.scalars(served))
    return {current_name(session, name) for name in names}


def _reading_job(deployment: Deployment, decision: RouteDecision, inputs: list[str]) -> Job:
    return Job(
        status=JobStatus.QUEUED,
        model=deployment.model,
        trial=deployment.trial,
        bundle=decision.bundle,
        classifier=decision.classifier,
        disabled_findings=decision.disabled_findings,
        route=decision.route,
        priority=decision.priority,
        inputs=inputs,
        due_at=now(),
    )


def _idle_job(study: Study, instances: Collection[Instance]) -> Job:
    """The job row that records why a study has nothing to read."""
    if not instances:
        return Job(status=JobStatus.SUPERSEDED, reason="its images now belong to another patient or study")
    reasons = Counter(instance.reason for instance in instances)
    unparsable = study.study_uid is None and INDEX_FILE not in reasons
    counted = [f"{reason} ({count} objects)" if count > 1 else f"{reason}" for reason, count in reasons.items()]
    return Job(status=JobStatus.FAILED if unparsable else JobStatus.UNROUTED, reason="; ".join(counted))
