"""A worker's part in a replay. It builds no document and touches no outbox."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from dicom_node.header import Header
from worker.errors import DeviceError
from worker.ledger import audit, instances, leases, replays
from worker.ledger.database import Ledger
from worker.ledger.replays import Verdict
from worker.ledger.states import MAX_DEATHS
from worker.ledger.tables import Job, Replay, Rerun
from worker.logs import describe
from worker.reading import read_images, reports
from worker.reading.drafts import score_again
from worker.reading.panel import Panel, StudyReading
from worker.reading.proof import Proof, proof_of
from worker.replay.comparison import compare
from worker.shelf import Shelf

log = logging.getLogger(__name__)


class NotReplayableError(Exception):
    pass


class Rerunner:
    def __init__(self, ledger: Ledger, shelf: Shelf) -> None:
        self._ledger, self._shelf = ledger, shelf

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
        with self._ledger.write() as session:
            if (rerun := leases.still_held(session, claimed)) is None:
                return
            if isinstance(outcome, DeviceError):
                rerun.postpone(str(outcome))
            elif isinstance(outcome, str):
                replays.not_replayable(session, rerun, outcome)
            else:
                replays.compared(session, rerun, *outcome)
        log.debug("job %d replayed: %s", rerun.job_id, rerun.verdict)

    def _replay(self, claimed: Rerun) -> tuple[Verdict, dict[str, Any]]:
        """What ran is taken from the chain, and not from the rows beside it, which nothing protects."""
        if claimed.deaths >= MAX_DEATHS:
            raise NotReplayableError(f"after {claimed.deaths} tries, {claimed.reason}")
        with self._ledger.read() as session:
            candidate = session.get_one(Replay, claimed.replay_id).candidate
            then = _recorded(session, session.get_one(Job, claimed.job_id))
        inputs = [image["sha256"] for image in then["images"]]
        images = [self._shelf.open(sha256) for sha256 in inputs]
        classifier = then["classifier"]["bundle"]["sha256"] if "classifier" in then else None
        with self._shelf.running(candidate or then["bundle"]["sha256"], classifier, then["precision"]) as panel:
            reading = _read(panel, images, None if candidate else then)
        now = proof_of(panel, reading, inputs)
        now |= {} if candidate else {"draft": then.get("draft")}
        verdict, comparison = compare(then, now)
        report = reading.report
        said = {"status": report.status, "reason": report.reason, "findings": reports.findings_as_json(report)}
        return verdict, said | comparison | {"text": now.get("draft"), "recorded_text": then.get("draft")}


def _recorded(session: Session, job: Job) -> Proof:
    if job.study.erased:
        raise NotReplayableError("its patient was erased")
    if job.deaths >= MAX_DEATHS:
        raise NotReplayableError("it was parked, and never read to the end")
    for event in audit.about(session, job.study_id, "result"):
        if event.hash != audit.hash_of(event):
            raise NotReplayableError(f"audit record {event.id} has been changed")
        if (proof := json.loads(event.body))["job"] == job.id:
            if instances.any_pruned(session, job):
                raise NotReplayableError("its inputs were pruned")
            return dict(proof)
    raise NotReplayableError("the chain holds no result for it")


def _read(panel: Panel, images: Sequence[tuple[Header, Path]], stored: Proof | None) -> StudyReading:
    """A stored draft is scored and not written anew, since a search can turn on the last digit."""
    readings = read_images(panel.reader, images)
    if panel.drafter is None or stored is None:
        return panel.sum_up(readings, images)
    score = stored["draft"] and score_again(panel.drafter, images, stored["frontal"], stored["draft"], panel.restores)
    return replace(Panel(panel.reader, None).sum_up(readings, images), drafting={"draft_score": score})
