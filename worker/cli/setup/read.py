"""`wetread read`."""

from pathlib import Path
from typing import Annotated

import typer

from models import progress
from worker.cli.common import Config, Device, Json, end_quickly, print_json, start
from worker.errors import NotFoundError

app = typer.Typer()


@app.command()
@progress.shown()
def read(
    paths: Annotated[list[Path], typer.Argument(help="DICOM files, or folders of them.")],
    model: Annotated[str | None, typer.Option(help="Skip the routes: a model, a bundle's name or its folder.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the results as DICOM into this folder.")] = None,
    json: Json = False,
    config: Config = None,
    device: Device = None,
) -> None:
    """Route and read files as the daemon would, with no database, and send nothing."""
    from worker.admin.files.scan import require
    from worker.routing.rules import Route

    settings = start(config, device)
    require(paths)
    end_quickly()
    if model:
        alone = {"routes": (Route(name="command line", model=model),), "default_routes": False, "max_age_days": None}
        tables = {name: table.model_copy(update={"trials": ()}) for name, table in settings.models.items()}
        settings = settings.model_copy(update=alone | {"models": tables})

    from dicom_node.results.objects.text_sr import wording_of
    from worker.admin.read_files import read_paths

    statuses = set()
    for outcome in read_paths(paths, settings, out):
        statuses.add(outcome.status)
        if json:
            print_json(outcome.as_json())
            continue
        print(*filter(None, (outcome.study_uid, outcome.model, "(trial)" if outcome.trial else None, outcome.status)))
        lines = wording_of(outcome.report).lines if outcome.report else [str(outcome.reason)]
        for line in [*lines, *(f"Wrote {path}" for path in outcome.files)]:
            print(f"  {line}")
    if not statuses:
        raise NotFoundError("found no DICOM file")
    raise typer.Exit(1 if "failed" in statuses else 0)
