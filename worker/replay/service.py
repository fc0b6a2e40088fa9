"""The service that starts, cancels and lists replays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sqlalchemy import select

from models.bundle.folders import find_bundle
from models.errors import ModelError
from worker.db.job_filter import JobFilter
from worker.db.paging import PAGE_SIZE, Page, every_item, page_of
from worker.db.tables import Job, Replay, Rerun, Study
from worker.errors import InvalidRequestError, reraised
from worker.replay import records
from worker.service import Service
from worker.storage.local import DataFolder

Row = dict[str, Any]
"""One rerun, with the keys of `wetread replay --json`."""


@dataclass(frozen=True)
class ReplaySummary:
    """One replay, and how many of its jobs have each verdict."""

    replay: int
    started_at: str
    operator: str
    candidate: str | None
    jobs: int
    identical: int
    within_tolerance: int
    different: int
    not_replayable: int


class ReplayService(Service):
    """Replays of past jobs. The workers run them, behind all live work."""

    def start(self, selection: JobFilter, bundle: str | None = None) -> int:
        """Queue a replay and return its number. With a `bundle`, that is tried in place of the ones that were used."""
        folder = DataFolder.of(self.settings).existing()
        with reraised(ModelError, InvalidRequestError):
            candidate = find_bundle(bundle) if bundle else None
        if candidate:
            task = candidate.manifest.task
            if selection.model not in (None, task):
                raise InvalidRequestError(f"{bundle} is a bundle for {task}, not for {selection.model}")
            selection = replace(selection, model=task)
            folder.keep_bundle(candidate)
            folder.keep_backbone(candidate.manifest.backbone)
        with self.database.write() as session:
            return records.start(session, selection, candidate.digest if candidate else None, self.actor).id

    def cancel(self, number: int) -> None:
        """Cancel what is left of a replay."""
        with self.database.write() as session:
            records.cancel(session, records.find(session, number), self.actor)

    def get(self, number: int) -> Replay:
        """The replay of this number. Raises NotFoundError if there is none."""
        with self.database.read() as session:
            return records.find(session, number)

    def verdicts(self, number: int) -> dict[str, int]:
        """How many of a replay's jobs have each verdict."""
        with self.database.read() as session:
            return records.verdicts(session, number)

    def replays(self, after: int = 0, limit: int = PAGE_SIZE) -> Page[ReplaySummary]:
        """A page of replays, oldest first."""
        summaries = []
        with self.database.read() as session:
            for replay in session.scalars(
                select(Replay).where(Replay.id > after).order_by(Replay.id).limit(limit + 1)
            ).all():
                summary = ReplaySummary(
                    replay=replay.id,
                    started_at=replay.started_at.isoformat(timespec="seconds"),
                    operator=replay.operator,
                    candidate=replay.candidate,
                    jobs=records.progress(session, replay.id)[1],
                    **records.verdicts(session, replay.id),
                )
                summaries.append((replay.id, summary))
        return page_of(summaries, limit)

    def progress(self, number: int) -> tuple[int, int]:
        """How many of a replay's jobs have ended, and how many it has."""
        with self.database.read() as session:
            return records.progress(session, number)

    def latest(self, limit: int) -> list[Replay]:
        """The newest replays, the newest first."""
        with self.database.read() as session:
            return list(session.scalars(select(Replay).order_by(Replay.id.desc()).limit(limit)))

    def reruns(self, number: int, after: int = 0, limit: int = PAGE_SIZE, differing: bool = False) -> Page[Row]:
        """A page of one replay's jobs, each with its verdict and its comparison.

        With `differing`, only those that were not reproduced.
        """
        query = select(Rerun, Job, Study).select_from(Rerun).join(Job).join(Study)
        if differing:
            query = query.where(Rerun.verdict.in_((records.Verdict.DIFFERENT, records.Verdict.NOT_REPLAYABLE)))
        query = query.where(Rerun.replay_id == number, Rerun.id > after).order_by(Rerun.id).limit(limit + 1)
        with self.database.read() as session:
            return page_of([(rerun.id, _row(rerun, job, study)) for rerun, job, study in session.execute(query)], limit)

    def all_reruns(self, number: int) -> Iterator[Row]:
        """All of one replay's jobs, read a page at a time."""
        return every_item(partial(self.reruns, number))


def _row(rerun: Rerun, job: Job, study: Study) -> Row:
    row: Row = {
        "replay": rerun.replay_id,
        "job": job.id,
        "created_at": job.created_at.isoformat(timespec="seconds"),
        "study": study.id,
        "study_uid": study.study_uid,
        "accession": study.accession,
        "model": job.model,
        "trial": bool(job.trial),
        "verdict": rerun.verdict,
        "recorded_status": job.status,
        # A comparison, where there is one, replaces the rest.
        "status": job.status,
        "reason": rerun.reason,
        "text": None,
        "files": [],
        "findings": [],
        "flips": [],
        "differences": [],
        "causes": [],
        "largest_change": None,
        "tolerance": None,
    }
    return row | (rerun.comparison or {})
