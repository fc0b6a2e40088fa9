"""Models: the live and trial bundles, how they agree with readers, and how a trial compares."""

from fastapi import APIRouter, Request, Response

from models.bundle.manifest import Estimate
from worker.admin.browse.findings import kept_bundle, labels_of
from worker.admin.deployments.comparison import presentation
from worker.admin.review.agreement import BundleAgreement
from worker.console.api.installation import Agreements, BundleDigest, Compared, lineup_of
from worker.console.backend import backend_of
from worker.console.rendering.plots import Plot, PlotValue
from worker.console.rendering.templates import render
from worker.console.rendering.words import month, percent
from worker.errors import NotFoundError
from worker.intake.reloading.switches import lineups_of
from worker.storage.local import DataFolder

router = APIRouter()

_OVER_TIME = {"flags_correct": "Flags that were correct", "sensitivity": "Sensitivity", "agreement": "Agreement"}


@router.get("/models")
def models_page(request: Request, agreements: Agreements) -> Response:
    """Each model that has a route."""
    routing = backend_of(request).in_force.router
    judged = agreements.judged_bundles()
    return render(
        request, "models.html", lineups=lineups_of(routing), bundles=routing.bundles, judged=judged, labels_of=labels_of
    )


@router.get("/models/{model}")
def model_page(
    request: Request, model: str, agreements: Agreements, bundle: BundleDigest = None, finding: str | None = None
) -> Response:
    """One bundle of a model: the live one, a trial's, or an earlier one that has verdicts."""
    backend, lineup = backend_of(request), lineup_of(request, model)
    known = {one.sha256: backend.in_force.router.bundles[one.sha256] for one in (*lineup.live, *lineup.trials)}
    for digest, (of_model, _) in agreements.judged_bundles().items():
        if of_model == model and digest not in known and (kept := kept_bundle(DataFolder.of(backend.settings), digest)):
            known[digest] = kept
    if (shown := known.get(bundle or next(iter(known)))) is None:
        raise NotFoundError("this model has no such bundle")
    agreement = agreements.of_bundle(shown.digest, finding)
    return render(
        request,
        "model.html",
        model=model,
        lineup=lineup,
        known=known,
        bundle=shown,
        labels=labels_of(shown),
        agreement=agreement,
        plots=_over_time(agreement),
    )


@router.get("/models/{model}/trials/{trial}")
def trial_page(request: Request, comparison: Compared) -> Response:
    """A trial beside the live model."""
    return render(request, "trial.html", comparison=comparison, notes=list(presentation.summary(comparison)))


def _over_time(agreement: BundleAgreement) -> dict[str, Plot]:
    """A plot of each figure that some month has. If the sampling allows none, the unweighted agreement stands in."""
    months = agreement.months
    known = {name: title for name, title in _OVER_TIME.items() if any(getattr(one, name) for one in months.values())}
    if months and "agreement" not in known:
        known["as_judged"] = "Agreement on the judged studies alone"
    return {
        title: Plot.of_shares([_value(month(key), getattr(one, name)) for key, one in months.items()])
        for name, title in known.items()
    }


def _value(label: str, estimate: Estimate | None) -> PlotValue:
    if estimate is None or estimate.low is None or estimate.high is None:
        return PlotValue(label, None, f"{label}: not known")
    text = f"{label}: {percent(estimate.value)} ({percent(estimate.low)} to {percent(estimate.high)})"
    return PlotValue(label, estimate.value, text, interval=(estimate.low, estimate.high))
