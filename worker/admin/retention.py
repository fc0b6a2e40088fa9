"""The service that removes what was kept: old inputs, or all that identifies one patient."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from sqlalchemy import Select, exists, select
from sqlalchemy.orm import Session

from worker.audit import chain, events
from worker.db import result_queries
from worker.db.states import UNFINISHED, JobStatus
from worker.db.tables import Instance, Job, Study
from worker.delivery import outbox
from worker.errors import InvalidRequestError, NoMatchError, UnavailableError
from worker.intake.records.studies import forget
from worker.jobs.queue import transitions
from worker.service import Service
from worker.storage import scrubbing
from worker.storage.journal import Files, Journal
from worker.storage.local import DataFolder

_BATCH = 100


@dataclass
class Removal:
    """What was removed, or would be in a dry run."""

    studies: int = 0
    inputs: int = 0
    size: int = 0
    """The bytes of the inputs."""
    reports: int = 0
    erased: list[tuple[str | None, str]] = field(default_factory=list)
    """The UID and the accession number of each study of an erased patient."""
    elsewhere: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """For each destination, the UIDs of the patient's results that it may hold."""

    def add_study(self, instances: Sequence[Instance]) -> None:
        """Count one study and its inputs."""
        self.studies += 1
        self.inputs += len(instances)
        self.size += sum(instance.size for instance in instances)


class RetentionService(Service):
    """Pruning and erasing. The audit chain records each file that goes. A `dry_run` only counts."""

    def prune(self, before: datetime, dry_run: bool) -> Removal:
        """Remove the inputs of the studies whose last object came before a time.

        Each batch of studies has its own transaction, so that live work goes on.
        """
        journal, removal, last_id = self._journal(), Removal(), 0
        while True:
            with self.database.read() if dry_run else self.database.write() as session:
                batch = session.scalars(_old_studies(before).where(Study.id > last_id).limit(_BATCH)).all()
                if not batch:
                    return removal
                last_id = batch[-1].id
                for study in batch:
                    instances = _stored_instances(session, study)
                    removal.add_study(instances)
                    if not dry_run:
                        self._prune_study(journal, session, study, instances)
            if not dry_run:
                journal.sweep()

    def erase_patient(self, patient_id: str, issuer: str | None, dry_run: bool) -> Removal:
        """Remove a patient's inputs, results and identifiers. Call `scrub` afterwards."""
        return self._erase(partial(_studies_of_patient, patient_id.strip(), issuer), dry_run)

    def erase_patient_of(self, study_uid: str, dry_run: bool) -> Removal:
        """Erase the patient of a study, as `erase_patient` does."""
        return self._erase(partial(_studies_with_patient_of, study_uid), dry_run)

    def scrub(self) -> None:
        """Remove the erased rows from the database's own files. If this raises, it can be repeated."""
        if not scrubbing.scrub(self.database):
            raise UnavailableError(
                "a long read keeps the old rows in the database's files: repeat this command once it ends"
            )

    def _journal(self) -> Journal:
        return Journal(self.database, DataFolder.of(self.settings).existing())

    def _prune_study(self, journal: Journal, session: Session, study: Study, instances: Sequence[Instance]) -> None:
        for instance in instances:
            instance.pruned, instance.unrouted_since = True, None
        inputs = [instance.sha256 for instance in instances]
        chain.append(session, study, events.FilesRemoved(kind="pruned", inputs=inputs, operator=self.actor.name))
        journal.discard(Files(inputs))

    def _erase(self, find_studies: Callable[[Session], Sequence[Study]], dry_run: bool) -> Removal:
        """Finding nobody is an error, unless an earlier erasure still has to be scrubbed."""
        journal, removal = self._journal(), Removal()
        with self.database.read() if dry_run else self.database.write() as session:
            studies = find_studies(session)
            if not studies and (dry_run or not scrubbing.unscrubbed(session)):
                raise NoMatchError("there is no such patient")
            for study in studies:
                files = _count_for_erasure(session, study, removal)
                if not dry_run:
                    self._erase_study(journal, session, study, files)
        if not dry_run:
            journal.sweep()
        return removal

    def _erase_study(self, journal: Journal, session: Session, study: Study, files: Files) -> None:
        for job in transitions.unfinished(session, study):
            transitions.end(session, job, JobStatus.CANCELLED, "the patient was erased")
        for result in result_queries.of_study(session, study):
            outbox.cancel(session, result, "the patient was erased", notes_too=True)
            result.retraction = None
        for instance in session.scalars(select(Instance).where(Instance.study == study)).all():
            session.delete(instance)
        forget(session, study)
        event = events.FilesRemoved(
            kind="erased",
            inputs=list(files.inputs),
            reports=list(files.reports),
            result_documents=list(files.documents),
            operator=self.actor.name,
        )
        chain.append(session, study, event)
        journal.discard(files)
        scrubbing.note_erasure(session)


def _count_for_erasure(session: Session, study: Study, removal: Removal) -> Files:
    """Add a study to the removal, and return all its files."""
    instances, results = _stored_instances(session, study), result_queries.of_study(session, study)
    files = Files(
        inputs=[instance.sha256 for instance in instances],
        reports={entry["sha256"]: result.job_id for result in results for entry in result.files},
        copies=[entry["sop_instance_uid"] for result in results for entry in result.files],
        documents={result.document_sha256: result.job_id for result in results if result.document_sha256},
    )
    removal.add_study(instances)
    removal.reports += len(files.reports)
    removal.erased.append((study.study_uid, study.accession))
    for result in results:
        for destination, uids in outbox.possibly_sent(session, result).items():
            removal.elsewhere[destination] += uids
    return files


def _studies_of_patient(patient_id: str, issuer: str | None, session: Session) -> Sequence[Study]:
    query = select(Study).where(Study.patient_id == patient_id, Study.patient_id != "").order_by(Study.id)
    found = session.scalars(query if issuer is None else query.where(Study.issuer == issuer)).all()
    issuers = sorted({study.issuer for study in found})
    if len(issuers) > 1:
        raise InvalidRequestError(
            f"that ID has several issuers: choose with --issuer from {', '.join(map(repr, issuers))}"
        )
    if len({study.universal_issuer for study in found}) > 1:
        raise InvalidRequestError(
            "that ID has several universal issuers, so it may be several patients: name one's --study"
        )
    return found


def _studies_with_patient_of(study_uid: str, session: Session) -> Sequence[Study]:
    """A patient with no ID cannot be told from a namesake, so only this one study counts as theirs."""
    parts = session.scalars(select(Study).where(Study.study_uid == study_uid, ~Study.erased)).all()
    if len(parts) > 1:
        raise InvalidRequestError("that study holds images of several patients: name one with --patient-id")
    if not parts or not parts[0].patient_id:
        return parts
    (part,) = parts
    same_id = session.scalars(select(Study).where(Study.patient_id == part.patient_id).order_by(Study.id))
    return [study for study in same_id if study.patient_key == part.patient_key or study.patient == part.patient]


def _old_studies(before: datetime) -> Select[Study]:
    """The query for closed studies with no unfinished job, whose stored inputs all came before a time."""
    stored = exists().where(Instance.study_id == Study.id, ~Instance.pruned)
    busy = exists().where(Job.study_id == Study.id, Job.status.in_(UNFINISHED))
    recent = stored.where(Instance.received_at >= before)
    return select(Study).where(stored, ~recent, ~busy, Study.quiet_at.is_(None)).order_by(Study.id)


def _stored_instances(session: Session, study: Study) -> Sequence[Instance]:
    return session.scalars(select(Instance).where(Instance.study == study, ~Instance.pruned)).all()
