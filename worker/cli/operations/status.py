"""`wetread status`."""

from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from worker.cli.common import Config, Json, print_json, print_table, start
from worker.db.states import OUTCOMES
from worker.routing.router import routed_models

if TYPE_CHECKING:
    from worker.monitoring.activity import Activity
    from worker.monitoring.snapshot import Snapshot

app = typer.Typer()


@app.command()
def status(
    hours: Annotated[float, typer.Option(min=0, max=10**5, help="How far back to count.")] = 24,
    config: Config = None,
    json: Json = False,
) -> None:
    """Show the backlog, the workers, the outbox and the flag rates. Exits with 1 if something needs attention."""
    from worker.db.database import Database
    from worker.db.tables import now
    from worker.monitoring import health
    from worker.monitoring.activity import Activity
    from worker.monitoring.snapshot import take_snapshot

    settings = start(config)
    with Database.existing(settings).read() as session:
        present = take_snapshot(session, settings, routed_models(settings.routes, settings.data_folder.routed_bundle))
        past = Activity.since(session, now() - timedelta(hours=hours))
    problems = [problem.text for problem in health.problems(present, settings)]
    if json:
        counts = {name: _nested(getattr(past, name)) for name in ("results", "deliveries", "assessed", "flagged")}
        print_json({"problems": problems, **asdict(present), **counts, "mean_seconds": _nested(_means(past))})
    else:
        print(*(f"ATTENTION: {problem}" for problem in problems) if problems else ["All is well."], sep="\n")
        print(f"{present.free_bytes / 1e9:,.1f} GB free. Counts are of the last {hours:g} hours.\n")
        _tables(present, past)
    raise typer.Exit(bool(problems))


def _tables(present: "Snapshot", past: "Activity") -> None:
    models = (
        (
            name,
            one.workers,
            one.queued,
            f"{one.oldest_seconds:.0f} s",
            one.running,
            *(past.results[name, end] for end in OUTCOMES),
        )
        for name, one in present.models.items()
    )
    print_table(("model", "workers", "queued", "oldest", "running", *OUTCOMES), models)
    print()
    outboxes = (
        (name, one.pending, f"{one.oldest_seconds:.0f} s", one.parked, past.deliveries[name, "delivered"])
        for name, one in present.destinations.items()
    )
    print_table(("destination", "waiting", "oldest", "parked", "delivered"), outboxes)
    if past.assessed:
        print()
        rates = ((*key, f"{past.flagged[key] / count:.0%} of {count}") for key, count in sorted(past.assessed.items()))
        print_table(("model", "finding", "flagged"), rates)
    if means := _nested(_means(past)):
        print()
        times = (
            (model, ", ".join(f"{stage} {mean:.3f}" for stage, mean in stages.items()))
            for model, stages in means.items()
        )
        print_table(("model", "mean seconds"), times)


def _means(past: "Activity") -> dict[tuple[str, str], float]:
    return {key: round(past.seconds[key] / count, 4) for key, count in past.timed.items()}


def _nested(values: dict[tuple[str, str], float]) -> dict[str, dict[str, float]]:
    nested: dict[str, dict[str, float]] = {}
    for (outer, inner), value in sorted(values.items()):
        nested.setdefault(outer, {})[inner] = value
    return nested
