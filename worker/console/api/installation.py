"""The API for the installation: its state, its models and its routes. Nothing here names a patient."""

import shutil
import tempfile
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Query, Request, UploadFile

from worker.admin.access.roles import Permission
from worker.admin.browse.trends import Period, TrendService
from worker.admin.deployments.comparison.figures import Comparison
from worker.admin.deployments.comparison.service import ComparisonService, Trial
from worker.admin.files.route_check import RoutedFile, check_routes
from worker.admin.review.agreement import AgreementService, BundleAgreement
from worker.audit.events import Lineup
from worker.console.backend import Digest, acting, backend_of, needs
from worker.db.job_filter import JobFilter
from worker.errors import NotFoundError
from worker.intake.reloading.switches import lineups_of
from worker.monitoring.status import StatusService
from worker.settings import Settings

router = APIRouter(prefix="/api", tags=["Installation"])

_COMPARED_JOBS, _COMPARED_DAYS = 200, 30
"""The period of a comparison, unless one is given. Its time grows with the number of studies."""

Trends = Annotated[TrendService, acting(TrendService, Permission.VIEW)]
Status = Annotated[StatusService, acting(StatusService, Permission.VIEW)]
Agreements = Annotated[AgreementService, acting(AgreementService, Permission.VIEW)]
BundleDigest = Annotated[str | None, Query(pattern="^[0-9a-f]{64}$", description="A bundle's digest.")]


@router.get("/status")
def show_status(
    status: Status,
    hours: Annotated[float, Query(gt=0, le=168, description="The period of the counts.")] = 1,
) -> dict[str, Any]:
    """What needs attention and what waits, with the keys of `wetread status --json`."""
    return status.report(timedelta(hours=hours)).as_json()


@router.get("/trends")
def show_trends(
    trends: Trends,
    periods: Annotated[int, Query(ge=1, le=366)] = 30,
    days: Annotated[int, Query(ge=1, le=31, description="The length of each period.")] = 1,
) -> list[Period]:
    """The number of studies, and each model's number of results and of flagged ones, over time."""
    return trends.periods(periods, days)


@router.get("/models", dependencies=[needs(Permission.VIEW)])
def list_models(request: Request) -> dict[str, Lineup]:
    """Each model's live and trial bundles."""
    return lineups_of(backend_of(request).in_force.router)


@router.get("/models/{model}/agreement")
def show_agreement(
    request: Request, model: str, agreements: Agreements, bundle: BundleDigest = None, finding: str | None = None
) -> BundleAgreement:
    """How well the live bundle, or an earlier one, agrees with readers: for each finding, and for one by month."""
    lineup = lineup_of(request, model)
    if not (bundle or lineup.live):
        raise NotFoundError("this model has no live bundle")
    return agreements.of_bundle(bundle or lineup.live[0].sha256, finding)


def compared(
    request: Request,
    model: str,
    trial: Digest,
    comparisons: Annotated[ComparisonService, acting(ComparisonService, Permission.VIEW)],
    trends: Trends,
    since: Annotated[
        date | None, Query(description="The first day. By default, that of the latest 200 studies.")
    ] = None,
    until: Annotated[date | None, Query(description="The last day. By default, today.")] = None,
) -> Comparison:
    """A dependency that gives the comparison of the trial in the address."""
    if trial not in [one.sha256 for one in lineup_of(request, model).trials]:
        raise NotFoundError("this model has no such trial")
    since = since or trends.start_of_latest(trial, _COMPARED_JOBS, _COMPARED_DAYS)
    return comparisons.compare(Trial(model, trial, jobs=0), JobFilter(since=since, until=until or date.today()))


Compared = Annotated[Comparison, Depends(compared)]


@router.get("/models/{model}/trials/{trial}")
def show_comparison(comparison: Compared) -> dict[str, Any]:
    """A trial beside the live model, with the keys of `wetread models compare --json` but no accession numbers."""
    nameless = [replace(one, accession="") for one in comparison.disagreements]
    return replace(comparison, disagreements=nameless).as_json()


@router.get("/routes", dependencies=[needs(Permission.VIEW)])
def list_routes(request: Request) -> list[dict[str, Any]]:
    """The routes in force, in their order, with the keys of the settings."""
    return [route.model_dump(mode="json") for route in backend_of(request).settings.routes_in_force]


@router.post("/routes/test", dependencies=[needs(Permission.OPERATE)])
def try_routes(
    request: Request, file: UploadFile, calling_ae: Annotated[str, Form()] = "", called_ae: Annotated[str, Form()] = ""
) -> RoutedFile:
    """Which routes take a DICOM file, and why the others do not. The file is not kept."""
    return route_upload(backend_of(request).settings, file, calling_ae, called_ae)


def lineup_of(request: Request, model: str) -> Lineup:
    """The bundles of a model that has a route."""
    lineups = lineups_of(backend_of(request).in_force.router)
    if model not in lineups:
        raise NotFoundError("there is no route for such a model")
    return lineups[model]


def route_upload(settings: Settings, file: UploadFile, calling_ae: str, called_ae: str) -> RoutedFile:
    """What the routes make of an uploaded file."""
    with tempfile.TemporaryDirectory() as folder:  # Of its own, since a DICOMDIR stands for all files beside it.
        path = Path(folder) / "upload"
        with path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        answer = next(check_routes(settings, [path], calling_ae.strip() or None, called_ae.strip() or None))
    return replace(answer, file=file.filename or "")
