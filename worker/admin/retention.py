"""Removing what was kept: old inputs, and all that identifies one patient. The chain records each file that goes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Select, exists, select
from sqlalchemy.orm import Session

from worker.audit import chain
from worker.db.states import MOVES, JobStatus
from worker.db.tables import Instance, Job, Study
from worker.delivery import outbox
from worker.errors import SettingsError
from worker.intake.records.studies import forget
from worker.jobs import results
from worker.jobs.queue import transitions
from worker.storage import scrubbing
from worker.storage.journal import Files, Journal

_BATCH = 100


@dataclass
class Removal:
    studies: int = 0
    inputs: int = 0
    size: int = 0
    reports: int = 0
    elsewhere: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """For each destination, the UIDs of the results that it may hold."""

    def count(self, instances: Sequence[Instance]) -> None:
        self.studies += 1
        self.inputs += len(instances)
        self.size += sum(instance.size for instance in instances)


def prune(journal: Journal, before: datetime, operator: str | None) -> Removal:
    """Whole studies, a batch at a time, so that live work goes on. With no operator, it only counts."""
    removal, last = Removal(), 0
    while True:
        with journal.database.write() if operator else journal.database.read() as session:
            if not (batch := session.scalars(_old(before).where(Study.id > last).limit(_BATCH)).all()):
                return removal
            last = batch[-1].id
            for study in batch:
                removal.count(instances := _at_hand(session, study))
                if operator:
                    for instance in instances:
                        instance.pruned, instance.unrouted_since = True, None
                    inputs = [instance.sha256 for instance in instances]
                    chain.record(session, "pruned", study, inputs=inputs, operator=operator)
                    journal.discard(Files(inputs))
        if operator:
            journal.sweep()


def studies_of_patient(session: Session, patient_id: str, issuer: str | None) -> Sequence[Study]:
    query = select(Study).where(Study.patient_id == patient_id, Study.patient_id != "").order_by(Study.id)
    found = session.scalars(query if issuer is None else query.where(Study.issuer == issuer)).all()
    if len(issuers := sorted({study.issuer for study in found})) > 1:
        raise SettingsError(f"that ID has several issuers: choose with --issuer from {', '.join(map(repr, issuers))}")
    if len({study.universal_issuer for study in found}) > 1:
        raise SettingsError("that ID has several universal issuers, so it may be several patients: name one's --study")
    return found


def studies_with_patient_of(session: Session, study_uid: str) -> Sequence[Study]:
    """A patient with no ID cannot be told from a namesake, so only this study counts as theirs."""
    parts = session.scalars(select(Study).where(Study.study_uid == study_uid, ~Study.erased)).all()
    if len(parts) > 1:
        raise SettingsError("that study holds images of several patients: name one with --patient-id")
    if not parts or not parts[0].patient_id:
        return parts
    (part,) = parts
    same_id = session.scalars(select(Study).where(Study.patient_id == part.patient_id).order_by(Study.id))
    return [study for study in same_id if study.patient_key == part.patient_key or study.patient == part.patient]


def erase(journal: Journal, session: Session, studies: Sequence[Study], operator: str | None) -> Removal:
    """With no operator, it only counts. The caller sweeps once it has committed."""
    removal = Removal()
    for study in studies:
        made = results.of_study(session, study)
        reports = {document["sha256"]: result.job_id for result in made for document in result.files}
        removal.count(instances := _at_hand(session, study))
        removal.reports += len(reports)
        for result in made:
            for destination, uids in outbox.possibly_sent(session, result).items():
                removal.elsewhere[destination] += uids
        if operator:
            inputs = [instance.sha256 for instance in instances]
            copies = [document["sop_instance_uid"] for result in made for document in result.files]
            _erase_rows(session, study)
            chain.record(session, "erased", study, inputs=inputs, reports=list(reports), operator=operator)
            journal.discard(Files(inputs, reports, copies))
            scrubbing.note_erasure(session)
    return removal


def _erase_rows(session: Session, study: Study) -> None:
    for job in transitions.unfinished(session, study):
        transitions.call_off(session, job, JobStatus.CANCELLED, "the patient was erased")
    for result in results.of_study(session, study):
        outbox.cancel(session, result, "the patient was erased", notes_too=True)
        result.recall = None
    for instance in session.scalars(select(Instance).where(Instance.study == study)).all():
        session.delete(instance)
    forget(session, study)


def _old(before: datetime) -> Select[Study]:
    kept = exists().where(Instance.study_id == Study.id, ~Instance.pruned)
    busy = exists().where(Job.study_id == Study.id, Job.status.in_(MOVES))
    recent = kept.where(Instance.received_at >= before)
    return select(Study).where(kept, ~recent, ~busy, Study.quiet_at.is_(None)).order_by(Study.id)


def _at_hand(session: Session, study: Study) -> Sequence[Instance]:
    return session.scalars(select(Instance).where(Instance.study == study, ~Instance.pruned)).all()
