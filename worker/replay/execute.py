"""Executing one rerun: read a past job's inputs again, and compare. No object is built, and nothing is sent."""

import logging
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from worker.audit import chain
from worker.audit.events import Provenance
from worker.db.database import Database
from worker.db.states import MAX_DEATHS
from worker.db.tables import Instance, Job, Replay, Rerun
from worker.errors import DeviceError
from worker.inference import reports
from worker.inference.model_cache import ModelCache
from worker.inference.provenance import provenance_of
from worker.jobs.queue import leases
from worker.logs import describe
from worker.replay import records
from worker.replay.comparison import compare
from worker.replay.records import Verdict
from worker.storage.local import DataFolder

log = logging.getLogger(__name__)


class NotReplayableError(Exception):
    """A past job cannot be read again. The message says why."""


class RerunExecutor:
    """Runs the reruns that a worker has claimed."""

    def __init__(self, database: Database, folder: DataFolder, cache: ModelCache) -> None:
        self._database, self._folder, self._cache = database, folder, cache

    def attempt(self, claimed: Rerun) -> None:
        """Make one attempt at a rerun, and record its verdict. After a fault of the device it is queued again."""
        outcome: tuple[Verdict, dict[str, Any]] | DeviceError | str
        try:
            outcome = self._replay(claimed)
        except OperationalError:
            raise  # The lease brings it back.
        except DeviceError as error:
            outcome = error
        except NotReplayableError as error:
            outcome = str(error)
        except Exception as error:
            outcome = describe(error)
        with self._database.write() as session:
            rerun = leases.still_held(session, claimed)
            if rerun is None:
                return
            if isinstance(outcome, DeviceError):
                rerun.postpone(str(outcome))
            elif isinstance(outcome, str):
                records.not_replayable(session, rerun, outcome)
            else:
                records.compared(session, rerun, *outcome)
        log.debug("job %d replayed: %s", rerun.job_id, rerun.verdict)

    def _replay(self, claimed: Rerun) -> tuple[Verdict, dict[str, Any]]:
        if claimed.deaths >= MAX_DEATHS:
            raise NotReplayableError(f"after {claimed.deaths} tries, {claimed.reason}")
        with self._database.read() as session:
            candidate = session.get_one(Replay, claimed.replay_id).candidate
            then = _recorded(session, session.get_one(Job, claimed.job_id))
        images = [self._folder.open_input(sha256) for sha256 in then.inputs]
        classifier = then.classifier.bundle.sha256 if then.classifier else None
        bundle = candidate or then.bundle.sha256
        with self._cache.running(bundle, classifier, then.precision, disabled=then.disabled_findings) as pipeline:
            reading = pipeline.run(images, recorded=None if candidate else then)
        now = provenance_of(pipeline, reading, then.inputs)
        verdict, comparison = compare(then.model_dump(), now.model_dump())
        report = reading.report
        said = {"status": report.status, "reason": report.reason, "findings": reports.findings_as_json(report)}
        return verdict, said | comparison | {"text": now.draft, "recorded_text": then.draft}


def _recorded(session: Session, job: Job) -> Provenance:
    """What a job ran. It is taken from the audit chain, and not from the job's row, which nothing protects."""
    if job.study.erased:
        raise NotReplayableError("its patient was erased")
    if job.deaths >= MAX_DEATHS:
        raise NotReplayableError("it was parked, and never read to the end")
    for record in chain.of_study(session, job.study_id, "result"):
        if not chain.is_intact(record):
            raise NotReplayableError(f"audit record {record.id} has been changed")
        event = chain.result_of(record)
        if event.job == job.id:
            pruned = session.scalars(select(Instance.sha256).where(Instance.study_id == job.study_id, Instance.pruned))
            if not set(job.inputs).isdisjoint(pruned):
                raise NotReplayableError("its inputs were pruned")
            return event
    raise NotReplayableError("the chain holds no result for it")
