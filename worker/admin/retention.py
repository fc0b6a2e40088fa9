"""The service that removes what was kept: old inputs and pictures, or all that identifies one patient."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Select, delete, exists, func, select
from sqlalchemy.orm import Session, aliased, joinedload

from models import progress
from worker.actors import Actor
from worker.audit import chain, events
from worker.db import result_queries
from worker.db.states import UNDELIVERED, UNFINISHED, JobStatus
from worker.db.tables import Delivery, Instance, Job, Result, Study, VerdictNote, now
from worker.delivery import outbox
from worker.errors import InvalidRequestError, NoMatchError, UnavailableError
from worker.intake.records import erasures
from worker.intake.records.studies import forget
from worker.jobs.queue import transitions
from worker.service import Service
from worker.storage import scrubbing
from worker.storage.journal import FILES_PER_STEP, PAUSE_SECONDS, Files, Journal, result_files
from worker.storage.local import DataFolder

SCHEDULE = Actor("the [retention] settings")
"""Who the audit chain names for what the daemon removes by itself."""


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
        """Remove the inputs of the studies whose last object came before a time. Live work goes on between steps."""
        journal, removal = self._journal(), Removal()
        if dry_run:
            with self.database.read() as session:
                for study_id in progress.tracked(set(session.scalars(_old_inputs(before))), "Counting studies"):
                    removal.add_study(_stored_instances(session, session.get_one(Study, study_id)))
            return removal
        with self.database.read() as session:
            inputs = session.scalar(select(func.count()).select_from(_old_inputs(before).subquery()))
        with progress.bar("Removing inputs", inputs) as show:
            while self._prune_inputs(journal, before, removal):
                show(removal.inputs)
                time.sleep(PAUSE_SECONDS)
            show(removal.inputs)
        return removal

    def remove_old(self) -> bool:
        """Take one small step of what the `[retention]` settings ask for. Returns True if there may be more to do."""
        journal, days, more = Journal(self.database, DataFolder.of(self.settings)), self.settings.retention, False
        if days.inputs_days:
            more |= self._prune_inputs(journal, now() - timedelta(days=days.inputs_days), Removal())
        if days.images_days:
            more |= self._prune_pictures(journal, now() - timedelta(days=days.images_days))
        return more

    def keep_returned(self, study_uid: str) -> None:
        """Decide that an erased study that was sent again stays. It then needs no more attention."""
        with self.database.write() as session:
            named = [(one, study) for one, study in erasures.undecided(session) if study.study_uid == study_uid]
            if not named:
                raise NoMatchError("no erased study with that UID has been sent again and waits for a decision")
            for returned, study in named:
                returned.kept = True
                chain.append(session, study, events.ReturnedStudyKept(operator=self.actor.name))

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

    def _prune_inputs(self, journal: Journal, before: datetime, removal: Removal) -> bool:
        """Remove the inputs of the oldest few studies. Returns True if there may be more."""
        oldest, inputs = _old_inputs(before).limit(FILES_PER_STEP), list[str]()
        if not self._any(oldest):
            return False
        with self.database.write() as session:
            for study_id in dict.fromkeys(session.scalars(oldest)):
                study = session.get_one(Study, study_id)
                instances = _stored_instances(session, study)
                removal.add_study(instances)
                for instance in instances:  # What no route took still expires, and its patient is then forgotten.
                    instance.pruned = True
                digests = [instance.sha256 for instance in instances]
                event = events.FilesRemoved(kind="pruned", inputs=digests, operator=self.actor.name)
                chain.append(session, study, event)
                inputs += digests
                if len(inputs) >= FILES_PER_STEP:
                    break
            journal.discard(Files(inputs))
        journal.sweep()
        return len(inputs) >= FILES_PER_STEP

    def _prune_pictures(self, journal: Journal, before: datetime) -> bool:
        """Remove the pictures of the oldest few results. Returns True if there may be more."""
        oldest, reports, copies = _old_results(before).limit(FILES_PER_STEP), dict[str, int](), list[str]()
        if not self._any(oldest):
            return False
        with self.database.write() as session:
            results = session.scalars(oldest.options(joinedload(Result.job))).all()
            for result in results:
                result.pictures_since = None
                if gone := [entry for entry in result.objects if not result.holds(entry["sop_class_uid"])]:
                    digests = [entry["sha256"] for entry in gone]
                    event = events.FilesRemoved(kind="pruned", inputs=[], reports=digests, operator=self.actor.name)
                    chain.append(session, result.job.study, event)
                    reports |= dict.fromkeys(digests, result.job_id)
                    copies += [entry["sop_instance_uid"] for entry in gone]
                if len(reports) >= FILES_PER_STEP:
                    break
            journal.discard(Files(reports=reports, copies=copies))
        journal.sweep()
        return max(len(results), len(reports)) >= FILES_PER_STEP

    def _any(self, query: Select[Any]) -> bool:
        """Whether a query finds anything. It is asked without the write lock, since mostly it does not."""
        with self.database.read() as session:
            return session.scalar(query.limit(1)) is not None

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
            result.retraction = result.pictures_since = None
        instances = session.scalars(select(Instance).where(Instance.study == study)).all()
        erasures.remember(session, study, instances)
        for instance in instances:
            session.delete(instance)
        forget(session, study)
        session.execute(delete(VerdictNote).where(VerdictNote.study_id == study.id))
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
        reports={entry["sha256"]: result.job_id for result in results for entry in result_files(result)},
        copies=[entry["sop_instance_uid"] for result in results for entry in result_files(result)],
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


def _old_inputs(before: datetime) -> Select[int]:
    """The query for the study of each input that can be pruned, oldest first.

    Its study is closed, has no unfinished job, and has no stored input that came at or after the time.
    """
    other = aliased(Instance)
    recent = exists().where(other.study_id == Instance.study_id, ~other.pruned, other.received_at >= before)
    busy = exists().where(Job.study_id == Instance.study_id, Job.status.in_(UNFINISHED))
    still_open = exists().where(Study.id == Instance.study_id, Study.quiet_at.is_not(None))
    old = select(Instance.study_id).where(~Instance.pruned, Instance.received_at < before)
    return old.where(~recent, ~busy, ~still_open).order_by(Instance.received_at)


def _old_results(before: datetime) -> Select[Result]:
    """The query for results from before a time whose pictures can go, oldest first: nothing of them is undelivered."""
    may_go_again = Delivery.status.in_(UNDELIVERED) | Delivery.uncommitted_since.is_not(None)
    waiting = exists().where(Delivery.result_id == Result.id, may_go_again)
    return select(Result).where(Result.pictures_since < before, ~waiting).order_by(Result.pictures_since)


def _stored_instances(session: Session, study: Study) -> Sequence[Instance]:
    return session.scalars(select(Instance).where(Instance.study == study, ~Instance.pruned)).all()
