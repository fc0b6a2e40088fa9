"""The API for auditors: verification, replays and exports."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import FileResponse
from pydantic import BaseModel, ConfigDict, Field

from worker.admin.access.roles import Permission
from worker.admin.audit_log import AuditService
from worker.admin.browse.search import GivenDay, GivenText
from worker.console.backend import Number, acting, backend_of, needs
from worker.console.verifying import VerificationRun
from worker.db.job_filter import JobFilter
from worker.errors import NotFoundError
from worker.replay import reports
from worker.replay.service import ReplayService

router = APIRouter(prefix="/api", tags=["Audit"])

Audit = Annotated[AuditService, acting(AuditService, Permission.AUDIT)]
Replays = Annotated[ReplayService, acting(ReplayService, Permission.AUDIT)]
MAX_DIFFERENCES = 100


class ToVerify(BaseModel):
    """What a verification is to be checked against."""

    checkpoints: str = Field("", description="What `wetread audit head` once printed, one on each line.")


class ToReplay(BaseModel):
    """Which past jobs to read again. With no condition, it is all of them."""

    model_config = ConfigDict(extra="forbid")

    since: GivenDay = None
    until: GivenDay = None
    model: GivenText = None
    accession: GivenText = None

    def jobs(self) -> JobFilter:
        """The same, as the services take it."""
        return JobFilter(since=self.since, until=self.until, model=self.model, accession=self.accession)


class ToExport(BaseModel):
    """The first and the last day of an export."""

    since: date
    until: date


@dataclass(frozen=True)
class ReplayDifference:
    """One job that a replay did not reproduce."""

    job: int
    study: int
    study_uid: str | None
    model: str
    verdict: str
    lines: list[str]


@dataclass(frozen=True)
class ReplayProgress:
    """How far a replay has come, and what it has found."""

    replay: int
    operator: str
    selection: dict[str, Any]
    started_at: datetime
    ended_at: datetime | None
    jobs: int
    verdicts: dict[str, int]
    differences: list[ReplayDifference]
    """The first hundred."""


def _scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


Scratch = Annotated[Path, Depends(_scratch_folder)]
"""A private folder that is removed once the answer has been sent."""


@router.post("/audit/verification", status_code=202)
def start_verification(request: Request, audit: Audit, against: ToVerify | None = None) -> VerificationRun:
    """Start to check every record of the chain, and every file whose hash it holds."""
    backend_of(request).verifier.start(audit, against.checkpoints if against else "")
    return show_verification(request)


@router.get("/audit/verification", dependencies=[needs(Permission.AUDIT)])
def show_verification(request: Request) -> VerificationRun:
    """The running verification, or else the last one."""
    if (run := backend_of(request).verifier.latest()) is None:
        raise NotFoundError("no verification has been started since the console started")
    return run


@router.post("/audit/export", response_class=FileResponse, responses={200: {"content": {"application/zip": {}}}})
def export(audit: Audit, period: ToExport, folder: Scratch) -> FileResponse:
    """A period's results with their records, signed, as `wetread audit export` writes them."""
    path = folder / f"wetread-{period.since}-to-{period.until}.zip"
    signer = {"Key-Fingerprint": audit.export(period.since, period.until, path).fingerprint}
    return FileResponse(path, headers=signer, media_type="application/zip", filename=path.name)


@router.post("/replays", status_code=201)
def start_replay(replays: Replays, wanted: ToReplay) -> ReplayProgress:
    """Have the workers read past studies again, behind live work, and compare. Nothing is sent."""
    return show_replay(replays.start(wanted.jobs()), replays)


@router.get("/replays/{number}")
def show_replay(number: Number, replays: Replays) -> ReplayProgress:
    """A replay's progress, and the jobs that it did not reproduce."""
    replay, verdicts = replays.get(number), replays.verdicts(number)
    differing = verdicts["different"] + verdicts["not_replayable"]
    rows = replays.reruns(number, limit=MAX_DIFFERENCES, differing=True).items if differing else []
    differences = [
        ReplayDifference(
            row["job"],
            row["study"],
            row["study_uid"],
            row["model"],
            row["verdict"],
            reports.flips(row) + reports.notes(row),
        )
        for row in rows
    ]
    jobs = replays.progress(number)[1]
    return ReplayProgress(
        number, replay.operator, replay.selection, replay.started_at, replay.ended_at, jobs, verdicts, differences
    )


@router.post("/replays/{number}/cancel")
def cancel_replay(number: Number, replays: Replays) -> ReplayProgress:
    """Cancel what is left of a replay."""
    replays.cancel(number)
    return show_replay(number, replays)
