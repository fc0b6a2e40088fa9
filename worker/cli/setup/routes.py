"""`wetread routes`."""

from pathlib import Path
from typing import Annotated

import typer

from worker.admin.file_scan import headers_in
from worker.cli.common import Config, Json, print_json, print_table, require, start
from worker.errors import SettingsError
from worker.routing.router import Router

app = typer.Typer()
routes_app = typer.Typer(help="Try the routes.", no_args_is_help=True)
app.add_typer(routes_app, name="routes")


@routes_app.command("test")
def try_routes(
    paths: Annotated[list[Path], typer.Argument(help="DICOM files, or folders of them.")],
    calling_ae: Annotated[str | None, typer.Option(help="As if this title had sent them.")] = None,
    called_ae: Annotated[str | None, typer.Option(help="As if they had been sent to this title.")] = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Show which route takes each file, and why the others do not. No pixels are read."""
    settings = start(config)
    router, files, unreadable = Router(settings.routes), 0, 0
    for path, header in headers_in(require(paths)):
        files += 1
        error = header if isinstance(header, str) else None
        unreadable += error is not None
        called = called_ae or settings.listener.ae_title
        verdicts = [] if isinstance(header, str) else list(router.explain(header, calling_ae, called))
        if json:
            rows = [{"route": one.name, "model": one.model, "takes": not why, "reason": why} for one, why in verdicts]
            print_json({"file": str(path), "error": error, "routes": rows})
            continue
        takers = " and ".join(f"{route.name!r} (to {route.model})" for route, why in verdicts if not why)
        print(f"{path}: {error or 'taken by ' + (takers or 'no route')}")
        if others := [(f"  {route.name}", why) for route, why in verdicts if why]:
            print_table(("  not by", "because"), others)
    if not files:
        raise SettingsError("found no DICOM file")
    raise typer.Exit(bool(unreadable))
