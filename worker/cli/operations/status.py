"""`wetread status`."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from worker.cli.common import Config, Json, open_service, print_json, print_table
from worker.db.states import OUTCOMES

if TYPE_CHECKING:
    from worker.monitoring.status import StatusReport

app = typer.Typer()


@app.command()
def status(
    hours: Annotated[float, typer.Option(min=0, max=10**5, help="How far back to count.")] = 24,
    config: Config = None,
    json: Json = False,
) -> None:
    """Show the backlog, the workers, the outbox and the flag rates. Exits with 1 if something needs attention."""
    from worker.monitoring.status import StatusService

    report = open_service(StatusService, config).report(timedelta(hours=hours))
    if json:
        print_json(report.as_json())
    else:
        print("\n".join(f"ATTENTION: {problem.text}" for problem in report.problems) or "All is well.")
        for study_uid in report.present.returned_studies:
            print(f"Erased, and sent again: study {study_uid}")
        print(f"{_room(report)} Counts are of the last {hours:g} hours.\n")
        _print_queues(report)
        _print_rates(report)
    raise typer.Exit(1 if report.problems else 0)


def _room(report: "StatusReport") -> str:
    present = report.present
    free = f"{present.free_bytes / 1e9:,.1f} GB free"
    if present.days_left is None:
        return f"{free}, and the disk is not filling."
    return f"{free}: room for {present.days_left:,.1f} days, at {present.daily_growth_bytes / 1e6:,.1f} MB a day."


def _print_queues(report: "StatusReport") -> None:
    models, outboxes = [], []
    for name, backlog in report.present.models.items():
        ended = [report.past.results[name, outcome] for outcome in OUTCOMES]
        models.append(
            (name, backlog.workers, backlog.queued, f"{backlog.oldest_seconds:.0f} s", backlog.running, *ended)
        )
    print_table(("model", "workers", "queued", "oldest", "running", *OUTCOMES), models)
    print()
    for name, outbox in report.present.destinations.items():
        delivered = report.past.deliveries[name, "delivered"]
        outboxes.append((name, outbox.pending, f"{outbox.oldest_seconds:.0f} s", outbox.parked, delivered))
    print_table(("destination", "waiting", "oldest", "parked", "delivered"), outboxes)


def _print_rates(report: "StatusReport") -> None:
    past = report.past
    if past.assessed:
        print()
        rates = ((*key, f"{past.flagged[key] / count:.0%} of {count}") for key, count in sorted(past.assessed.items()))
        print_table(("model", "finding", "flagged"), rates)
    times: dict[str, list[str]] = {}
    for (model, stage), mean in sorted(past.mean_seconds().items()):
        times.setdefault(model, []).append(f"{stage} {mean:.3f}")
    if times:
        print()
        print_table(("model", "mean seconds"), ((model, ", ".join(stages)) for model, stages in times.items()))
