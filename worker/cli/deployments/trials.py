"""`wetread models compare` and `wetread models history`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from models import progress
from worker.cli.common import Config, Json, Since, Until, day_of, open_service, print_json, print_table

if TYPE_CHECKING:
    from worker.admin.deployments.comparison.figures import Comparison

models_app = typer.Typer()
"""Commands that join `wetread models`."""

_MOST_STUDIES = 30


@models_app.command()
@progress.shown()
def compare(
    model: Annotated[str | None, typer.Argument(help="The model, such as chest. By default, all.")] = None,
    trial: Annotated[
        str | None, typer.Option(help="Only this trial bundle: its name, its folder, or the start of its digest.")
    ] = None,
    since: Since = None,
    until: Until = None,
    labels: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A CSV table of labels by accession number.")
    ] = None,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Write one page, with plots.")] = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Set each trial beside the live service: flag rates, disagreements and, with labels, who was right."""
    from worker.admin.audit_log import narrowed
    from worker.admin.deployments.comparison.presentation import write_page
    from worker.admin.deployments.comparison.service import ComparisonService
    from worker.db.job_filter import JobFilter

    service = open_service(ComparisonService, config)
    wanted = narrowed(service, JobFilter(model=model, since=day_of(since), until=day_of(until)), None, trial)
    comparisons = service.compare_all(wanted, labels)
    if html:
        write_page(comparisons, html)
    for comparison in comparisons:
        if json:
            print_json(comparison.as_json())
        else:
            _print_comparison(comparison)
    if html and not json:
        print(f"Wrote {html}.")


@models_app.command()
def history(config: Config = None, json: Json = False) -> None:
    """List every switch of a model's bundle, trials or disabled findings, from the audit chain."""
    from worker.admin.deployments.reloads import ReloadService

    switches = open_service(ReloadService, config).switches()
    if json:
        for one in switches:
            print_json({"record": one.record, "at": one.at, **one.event.model_dump(exclude={"study_uid"})})
    else:
        rows = [
            (one.record, f"{one.at[:19]}Z", one.event.operator, one.event.model, "; ".join(one.changes))
            for one in switches
        ]
        print_table(("record", "at", "operator", "model", "change"), rows)


def _print_comparison(comparison: "Comparison") -> None:
    from worker.admin.deployments.comparison import presentation

    print(presentation.title(comparison), *presentation.summary(comparison), sep="\n")
    for table in presentation.tables(comparison, _MOST_STUDIES):
        print(f"\n{table.heading}")
        print_table(table.columns, table.rows)
    print(f"\n{presentation.method(comparison)}\n")
