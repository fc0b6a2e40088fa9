"""`wetread feedback`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from models import progress
from worker.cli.common import Config, open_service

app = typer.Typer()
feedback_app = typer.Typer(no_args_is_help=True, help="Record what readers say of results.")
app.add_typer(feedback_app, name="feedback")


@feedback_app.command("import")
@progress.shown()
def import_table(
    table: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="With the columns accession and findings.")
    ],
    model: Annotated[str, typer.Option(help="The model whose results the verdicts are on.")] = "chest",
    skip_unmatched: Annotated[
        bool, typer.Option("--skip-unmatched", help="Leave out the rows of studies that the model has not read.")
    ] = False,
    config: Config = None,
) -> None:
    """Record a CSV file of accession numbers and findings as readers' verdicts."""
    from worker.admin.feedback.importing import VerdictImportService

    imported = open_service(VerdictImportService, config).import_table(table, model, skip_unmatched)
    for line in imported.unmatched:
        print(f"Left out {line}", file=sys.stderr)
    print(f"Recorded {imported.recorded} verdict(s). {imported.known} had been recorded already.")
