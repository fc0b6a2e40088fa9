"""Repairing past results: reading studies again with the present bundle, and withdrawing results.

Only the live service is repaired. A trial has sent nothing.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from models import progress
from models.bundle import registry
from worker.audit import chain, events
from worker.db import result_queries
from worker.db.job_filter import JobFilter
from worker.db.states import UNFINISHED, JobStatus
from worker.db.tables import Job, Result, Study
from worker.delivery import outbox
from worker.delivery.destinations import current_name
from worker.errors import ConflictError, InvalidRequestError, NoMatchError
from worker.intake.records import studies
from worker.intake.reloading import processes, switches
from worker.intake.reloading.in_force import Configuration
from worker.jobs import results
from worker.jobs.queue import transitions
from worker.routing.deployments import LIVE
from worker.routing.router import BACKGROUND_PRIORITY
from worker.service import Service
from worker.storage.local import DataFolder

_BATCH = 25
_PAUSE_SECONDS = 0.15
"""The pause after each batch of studies, in which arriving objects get the database's write lock."""


@dataclass(frozen=True)
class Repair:
    """What is done, or would be done, about one job. The fields are the keys of `--json`."""

    job: int
    study_uid: str | None
    accession: str
    model: str
    bundle: str | None
    flagged: list[str]
    """The findings that its result flags."""
    destinations: list[str]
    """Of a reread: where the new result goes. Of a withdrawal: those that may hold the result."""
    skipped: str | None = None
    """Why nothing is done about it."""
    new_bundle: str | None = None
    new_job: int | None = None


_Step = Callable[[Session, Study, Collection[int]], list[Repair]]
"""Repairs one study, given the IDs of its chosen jobs."""


class RepairService(Service):
    """What an operator can do about the results of a bad bundle. A `dry_run` only says what would be done.

    Each study is repaired in one transaction. A repair that was interrupted can be run again.
    """

    def reread(self, wanted: JobFilter, dry_run: bool, study_id: int | None = None) -> list[Repair]:
        """Queue new jobs, behind live work, whose results replace the current ones that are `wanted`.

        A draft is written again with its classifier's result.
        """
        configuration = self._present_configuration()
        if not dry_run:
            configuration.keep()
            with self.database.write() as session:
                switches.record(session, configuration, self.actor.name)
        return self._for_each_study(wanted, study_id, dry_run, partial(self._reread, configuration, dry_run))

    def withdraw(self, wanted: JobFilter, dry_run: bool, study_id: int | None = None) -> list[Repair]:
        """Withdraw the `wanted` results and their drafts, and cancel the wanted jobs that have not finished."""
        return self._for_each_study(wanted, study_id, dry_run, partial(self._withdraw, dry_run))

    def still_live(self, wanted: JobFilter) -> list[str]:
        """The names of the `wanted` bundles that go on reading new studies."""
        with self.database.read() as session:
            live = [bundle for lineup in switches.served(session).values() for bundle in lineup.live]
        return [bundle.name for bundle in live if bundle.sha256 in (wanted.bundles or ())]

    def _present_configuration(self) -> Configuration:
        """The configuration of this service's settings, unless a listener runs other bundles."""
        DataFolder.of(self.settings).existing()
        configuration = Configuration.of(self.settings)
        with self.database.read() as session:
            listening = processes.running(session, processes.Role.LISTENER)
            if listening and switches.served(session) != switches.lineups_of(configuration.router):
                raise ConflictError(
                    "the listener runs other bundles or findings than these settings name: "
                    "give the --config that it uses, and run `wetread reload` first"
                )
        return configuration

    def _for_each_study(self, wanted: JobFilter, study_id: int | None, dry_run: bool, step: _Step) -> list[Repair]:
        chosen = self._chosen_jobs(wanted, study_id)
        ids, repairs = sorted(chosen), []
        for start in progress.batch_starts(len(ids), _BATCH, "Studies"):
            if start and not dry_run:
                time.sleep(_PAUSE_SECONDS)
            with self.database.read() if dry_run else self.database.write() as session:
                batch = select(Study).where(Study.id.in_(ids[start : start + _BATCH])).order_by(Study.id)
                for study in session.scalars(batch).all():
                    repairs += [] if study.erased else step(session, study, chosen[study.id])
        if not repairs:
            raise NoMatchError("no result of the live service fits that selection, or all were dealt with before")
        return repairs

    def _chosen_jobs(self, wanted: JobFilter, study_id: int | None) -> dict[int, set[int]]:
        """For each study, the IDs of its live jobs that are wanted."""
        if wanted == JobFilter() and study_id is None:
            raise InvalidRequestError("say which results: give --bundle, --since, --until, --study or --accession")
        query = wanted.jobs().where(Job.trial == LIVE, Job.model.is_not(None))
        if study_id is not None:
            query = query.where(Job.study_id == study_id)
        chosen = defaultdict(set)
        with self.database.read() as session:
            for study, job in session.execute(query.with_only_columns(Job.study_id, Job.id)):
                chosen[study].add(job)
        return chosen

    def _reread(
        self, configuration: Configuration, dry_run: bool, session: Session, study: Study, chosen: Collection[int]
    ) -> list[Repair]:
        planned, standing = _planned(session, study, configuration), _standing(session, study)
        repairs, reread, next_revision = [], set[str | None](), study.revision + 1
        drafts_last = sorted(standing, key=lambda model: bool(registry.task(model).classifier))
        for model in drafts_last:
            old, new, classifier = standing[model], planned.get(model), registry.task(model).classifier
            if classifier not in reread and all(job.id not in chosen for job in old.jobs):
                continue
            followed = standing.get(classifier) if classifier and classifier not in reread else None
            if new and followed:  # The draft must agree with the result that stays.
                new.classifier, new.disabled_findings = followed.newest.bundle, followed.newest.disabled_findings
            skipped = _why_not_reread(session, old, new, followed, configuration)
            if new is None or skipped:
                repairs.append(_repair(old.newest, old.result, [], skipped=skipped))
                continue
            if not dry_run:
                study.revision = next_revision
                self._queue(session, study, old, new)
            reread.add(model)
            repairs.append(_repair(old.newest, old.result, new.destinations, new_bundle=new.bundle, new_job=new.id))
        return repairs

    def _queue(self, session: Session, study: Study, old: "_Standing", new: Job) -> None:
        event = events.JobCommanded(job=old.newest.id, command="reread", operator=self.actor.name)
        chain.append(session, study, event)
        if old.unfinished:
            transitions.end(session, old.unfinished, JobStatus.SUPERSEDED, "an operator has the study read again")
        # A study that still waits for its result keeps its place before the rereads of old ones.
        new.reread, new.priority = True, old.unfinished.priority if old.unfinished else BACKGROUND_PRIORITY
        transitions.add(session, study, new)

    def _withdraw(self, dry_run: bool, session: Session, study: Study, chosen: Collection[int]) -> list[Repair]:
        repairs = []
        made = {result.job_id: result for result in result_queries.of_study(session, study)}
        for job in _with_drafts(_live_jobs(session, study), chosen):
            result = made.get(job.id)
            if result and not result.withdrawn:
                repairs.append(_repair(job, result, outbox.possibly_held(session, result)))
                if not dry_run:
                    results.withdraw_for(session, result, self.actor)
            elif job.status in UNFINISHED:
                repairs.append(_repair(job, None, []))
                if not dry_run:
                    transitions.cancel(session, job, self.actor)
        return repairs


@dataclass
class _Standing:
    """Where one model's live service stands on one study: its current result, and a job that has not finished."""

    result: Result | None = None
    unfinished: Job | None = None

    @property
    def jobs(self) -> list[Job]:
        """The job of the result and the unfinished one, as far as there are any."""
        return [job for job in (self.result.job if self.result else None, self.unfinished) if job]

    @property
    def newest(self) -> Job:
        """The later of those."""
        return self.jobs[-1]


def _live_jobs(session: Session, study: Study) -> list[Job]:
    jobs = session.scalars(select(Job).where(Job.study == study))
    return sorted((job for job in jobs if job.model and not job.trial), key=lambda job: job.id)


def _planned(session: Session, study: Study, configuration: Configuration) -> dict[str | None, Job]:
    """For each model, the job that its live service would make of the study now."""
    jobs = studies.planned_jobs(session, study, studies.stored_instances(session, study), configuration)
    for job in jobs:
        job.settings_sha256 = configuration.sha256
        renamed = ((current_name(session, name), kinds) for name, kinds in job.destinations.items())
        job.destinations = {name: kinds for name, kinds in renamed if name}  # One that was dropped has no name.
    return {job.model: job for job in jobs if not job.trial}


def _standing(session: Session, study: Study) -> dict[str, _Standing]:
    standing = defaultdict[str, _Standing](_Standing)
    for result in result_queries.of_study(session, study):
        if not result.job.trial:
            standing[result.job.deployment.model].result = result
    for job in transitions.unfinished(session, study):
        if not job.trial:
            standing[job.deployment.model].unfinished = job
    return dict(standing)


def _why_not_reread(
    session: Session, old: _Standing, new: Job | None, followed: _Standing | None, configuration: Configuration
) -> str | None:
    """Why a model does not read a study again, or None. `followed` is where a draft's classifier stays."""
    job = old.newest
    if result_queries.of_pruned(session, job):
        return "its images were pruned: pull the study again, or withdraw the result"
    if new is None:
        return "its images have since been rejected or moved"
    if job.model not in configuration.router.live_models:
        return "its model has no route"
    if job.study.quiet_at:
        return "the study is still arriving: repeat this once it has been read"
    if followed and not followed.unfinished and followed.result and followed.result.withdrawn:
        return "its classifier's result is withdrawn"
    # Only a reread is sure to replace the result of another bundle.
    if any(one.reading_setup != new.reading_setup for one in ([job] if job.reread else old.jobs)):
        return None
    if old.unfinished:
        return "it is queued for the present bundle"
    stands = old.result and not old.result.withdrawn and job.status != JobStatus.FAILED
    return "the present bundle made it" if stands else None


def _with_drafts(jobs: Sequence[Job], chosen: Collection[int]) -> Iterator[Job]:
    """The chosen jobs, and the drafts that were written from the findings of one."""
    read = [(job.bundle, job.inputs) for job in jobs if job.id in chosen]
    return (job for job in jobs if job.id in chosen or (job.classifier, job.inputs) in read)


def _repair(
    job: Job,
    result: Result | None,
    destinations: Collection[str],
    skipped: str | None = None,
    new_bundle: str | None = None,
    new_job: int | None = None,
) -> Repair:
    return Repair(
        job=job.id,
        study_uid=job.study.study_uid,
        accession=job.study.accession,
        model=job.deployment.model,
        bundle=job.bundle,
        flagged=[finding["label"] for finding in (result.findings if result else ()) if finding["flagged"]],
        destinations=sorted(destinations),
        skipped=skipped,
        new_bundle=new_bundle,
        new_job=new_job,
    )
