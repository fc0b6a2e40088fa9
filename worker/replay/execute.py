"""A worker's part in a replay. It builds no document and touches no outbox."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from dicom_node.dataset.header import Header
from worker.audit import chain
from worker.db.database import Database
from worker.db.states import MAX_DEATHS
from worker.db.tables import Job, Replay, Rerun
from worker.errors import DeviceError
from worker.inference import reports
from worker.inference.drafts import score_again
from worker.inference.model_cache import ModelCache
from worker.inference.pipeline import Pipeline, StudyReading
from worker.inference.provenance import Provenance, provenance_of
from worker.inference.readers.study import read_images
from worker.intake.records import instances
from worker.jobs.queue import leases
from worker.logs import describe
from worker.replay import records
from worker.replay.comparison import compare
from worker.replay.records import Verdict

log = logging.getLogger(__name__)


class NotReplayableError(Exception):
    pass


class Rerunner:
    def __init__(self, database: Database, cache: ModelCache) -> None:
        self._database, self._cache = database, cache

    def attempt(self, claimed: Rerun) -> None:
        outcome: tuple[Verdict, dict[str, Any]] | DeviceError | str
        try:
            outcome = self._replay(claimed)
        except OperationalError:
            raise  # The lease brings it back.
        except DeviceError as error:
            outcome = error
        except Exception as error:
            outcome = str(error) if isinstance(error, NotReplayableError) else describe(error)
        with self._database.write() as session:
            if (rerun := leases.still_held(session, claimed)) is None:
                return
            if isinstance(outcome, DeviceError):
                rerun.postpone(str(outcome))
            elif isinstance(outcome, str):
                records.not_replayable(session, rerun, outcome)
            else:
                records.compared(session, rerun, *outcome)
        log.debug("job %d replayed: %s", rerun.job_id, rerun.verdict)

    def _replay(self, claimed: Rerun) -> tuple[Verdict, dict[str, Any]]:
        """What ran is taken from the chain, and not from the rows beside it, which nothing protects."""
        if claimed.deaths >= MAX_DEATHS:
            raise NotReplayableError(f"after {claimed.deaths} tries, {claimed.reason}")
        with self._database.read() as session:
            candidate = session.get_one(Replay, claimed.replay_id).candidate
            then = _recorded(session, session.get_one(Job, claimed.job_id))
        inputs = [image["sha256"] for image in then["images"]]
        images = [self._cache.open(sha256) for sha256 in inputs]
        classifier = then["classifier"]["bundle"]["sha256"] if "classifier" in then else None
        with self._cache.running(candidate or then["bundle"]["sha256"], classifier, then["precision"]) as pipeline:
            reading = _read(pipeline, images, None if candidate else then)
        now = provenance_of(pipeline, reading, inputs)
        now |= {} if candidate else {"draft": then.get("draft")}
        verdict, comparison = compare(then, now)
        report = reading.report
        said = {"status": report.status, "reason": report.reason, "findings": reports.findings_as_json(report)}
        return verdict, said | comparison | {"text": now.get("draft"), "recorded_text": then.get("draft")}


def _recorded(session: Session, job: Job) -> Provenance:
    if job.study.erased:
        raise NotReplayableError("its patient was erased")
    if job.deaths >= MAX_DEATHS:
        raise NotReplayableError("it was parked, and never read to the end")
    for event in chain.about(session, job.study_id, "result"):
        if event.hash != chain.hash_of(event):
            raise NotReplayableError(f"audit record {event.id} has been changed")
        if (provenance := json.loads(event.body))["job"] == job.id:
            if instances.any_pruned(session, job):
                raise NotReplayableError("its inputs were pruned")
            return dict(provenance)
    raise NotReplayableError("the chain holds no result for it")


def _read(pipeline: Pipeline, images: Sequence[tuple[Header, Path]], stored: Provenance | None) -> StudyReading:
    """A stored draft is scored and not written anew, since a search can turn on the last digit."""
    readings = read_images(pipeline.reader, images)
    if pipeline.drafter is None or stored is None:
        return pipeline.sum_up(readings, images)
    score = stored["draft"] and score_again(
        pipeline.drafter, images, stored["frontal"], stored["draft"], pipeline.restores
    )
    return replace(Pipeline(pipeline.reader, None).sum_up(readings, images), drafting={"draft_score": score})
