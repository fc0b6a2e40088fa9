"""Overview: what needs attention, what waits, and the counts over time."""

from collections.abc import Sequence
from typing import Literal

from fastapi import APIRouter, Request, Response

from worker.admin.browse.trends import FlagCount, Period
from worker.console.api.installation import Status, Trends
from worker.console.api.studies import Jobs
from worker.console.rendering.plots import Plot, PlotValue
from worker.console.rendering.templates import render, see, tell, telling_refusals
from worker.console.rendering.words import counted, day, percent
from worker.monitoring.health import STALLS

router = APIRouter()

_SPANS = {"month": (30, 1), "year": (52, 7)}
"""How many periods each span has, and of how many days."""


@router.get("/")
def overview_page(
    request: Request,
    status: Status,
    trends: Trends,
    span: Literal["month", "year"] = "month",
) -> Response:
    """The state of the installation."""
    snapshot, problems = status.present()
    kinds = sorted(dict.fromkeys(problem.kind for problem in problems), key=lambda kind: kind not in STALLS)
    by_kind = {kind: [problem.text for problem in problems if problem.kind == kind] for kind in kinds}
    periods = trends.periods(*_SPANS[span])
    today = periods[-1] if span == "month" else trends.periods(1, 1)[0]
    prefix = "" if span == "month" else "Week from "
    arrivals = [
        PlotValue(_label(one), one.studies, f"{prefix}{day(one.first_day)}: {counted(one.studies, 'study', 'studies')}")
        for one in periods
    ]
    models = sorted({model for one in periods for model in one.models})
    return render(
        request,
        "overview.html",
        snapshot=snapshot,
        problems=by_kind,
        stalls=STALLS,
        span=span,
        today=today,
        total=sum(one.studies for one in periods),
        arrivals=Plot.of_counts(arrivals),
        rates={model: _flag_rates(periods, model, prefix) for model in models},
    )


@router.post("/resend-parked")
def resend_parked(request: Request, jobs: Jobs) -> Response:
    """Queue every parked object again."""
    with telling_refusals(request):
        tell(request, f"The parked objects of {counted(len(jobs.resend_parked()), 'job')} will be sent again.")
    return see("/")


def _flag_rates(periods: Sequence[Period], model: str, prefix: str) -> tuple[FlagCount, Plot]:
    """A model's count over all periods, and the plot of its share of flagged results."""
    counts = [one.models.get(model, FlagCount()) for one in periods]
    values = []
    for period, count in zip(periods, counts, strict=True):
        share = count.flagged / count.results if count.results else None
        text = f"{percent(share)} flagged, {count.flagged:,} of {count.results:,}" if share is not None else "no result"
        values.append(PlotValue(_label(period), share, f"{prefix}{day(period.first_day)}: {text}"))
    return FlagCount(sum(one.results for one in counts), sum(one.flagged for one in counts)), Plot.of_shares(values)


def _label(period: Period) -> str:
    return f"{period.first_day.day} {period.first_day:%b}"
