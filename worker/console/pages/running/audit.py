"""Audit: verifying the chain, replaying past jobs, and exporting a period."""

from datetime import date, timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import ConfigDict

from worker.console.api import auditing
from worker.console.api.auditing import Audit, Replays, Scratch, ToExport, ToReplay
from worker.console.backend import Number, backend_of
from worker.console.rendering.templates import render, see, tell, telling_refusals

router = APIRouter()

_REPLAYS_SHOWN = 10


class ReplayForm(ToReplay):
    """A replay's selection as a form sends it, beside its CSRF token."""

    model_config = ConfigDict(extra="ignore")


@router.get("/audit")
def audit_page(request: Request, audit: Audit, replays: Replays) -> Response:
    """The last verification, the latest replays, and the forms that start more."""
    backend = backend_of(request)
    last_month_end = date.today().replace(day=1) - timedelta(days=1)
    return render(
        request,
        "audit.html",
        head=audit.head(),
        run=backend.verifier.latest(),
        replays=replays.latest(_REPLAYS_SHOWN),
        models=sorted(backend.in_force.router.models),
        today=date.today(),
        last_month=(last_month_end.replace(day=1), last_month_end),
    )


@router.post("/audit/verify")
def verify(request: Request, audit: Audit, checkpoints: Annotated[str, Form()] = "") -> Response:
    """Start a verification."""
    with telling_refusals(request):
        backend_of(request).verifier.start(audit, checkpoints)
    return see("/audit")


@router.post("/audit/export")
def export(request: Request, audit: Audit, period: Annotated[ToExport, Form()], folder: Scratch) -> Response:
    """Download an export."""
    with telling_refusals(request):
        return auditing.export(audit, period, folder)
    return see("/audit")


@router.post("/audit/replays")
def start_replay(request: Request, replays: Replays, wanted: Annotated[ReplayForm, Form()]) -> Response:
    """Start a replay, and lead to its page."""
    with telling_refusals(request):
        return see(f"/audit/replays/{replays.start(wanted.jobs())}")
    return see("/audit")


@router.get("/audit/replays/{number}")
def replay_page(request: Request, number: Number, replays: Replays) -> Response:
    """Follow one replay."""
    return render(request, "replay.html", replay=auditing.show_replay(number, replays))


@router.post("/audit/replays/{number}/cancel")
def cancel_replay(request: Request, number: Number, replays: Replays) -> Response:
    """Cancel what is left of a replay."""
    with telling_refusals(request):
        replays.cancel(number)
        tell(request, "The replay is cancelled.")
    return see(f"/audit/replays/{number}")
