"""`wetread routes`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from worker.cli.common import Config, Json, print_json, print_table, start
from worker.errors import NotFoundError

if TYPE_CHECKING:
    from worker.admin.files.route_check import RoutedFile

app = typer.Typer()
routes_app = typer.Typer(help="Show the routes, or try them on files.", no_args_is_help=True)
app.add_typer(routes_app, name="routes")


@routes_app.command()
def show(
    file: Annotated[bool, typer.Option("--file", help="The settings file's, even if a listener runs others.")] = False,
    config: Config = None,
) -> None:
    """Print the routes in force as TOML, with the default ones written out."""
    from worker.admin.deployments.routes import RouteSettings, running_routes

    settings = start(config)
    written = RouteSettings.of(settings)
    running = None if file else running_routes(settings)
    # Compared as data, since the listener's copy has each route's tags in another order.
    if running and running.model_dump(mode="json") != written.model_dump(mode="json"):
        print("# The listener runs these routes, and the settings file has others. --file shows those.\n")
        print(running.as_toml(), end="")
    else:
        print(written.as_toml(), end="")


@routes_app.command("test")
def try_routes(
    paths: Annotated[list[Path], typer.Argument(help="DICOM files, or folders of them.")],
    calling_ae: Annotated[str | None, typer.Option(help="As if this title had sent them.")] = None,
    called_ae: Annotated[str | None, typer.Option(help="As if they had been sent to this title.")] = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Show which route takes each file, and why the others do not. No pixels are read."""
    from worker.admin.files.route_check import check_routes

    errors = []
    for routed in check_routes(start(config), paths, calling_ae, called_ae):
        errors.append(routed.error)
        if json:
            print_json(asdict(routed))
        else:
            _print_routes(routed)
    if not errors:
        raise NotFoundError("found no DICOM file")
    raise typer.Exit(1 if any(errors) else 0)


def _print_routes(routed: "RoutedFile") -> None:
    takers = " and ".join(f"{answer.route!r} (to {answer.model})" for answer in routed.routes if answer.takes)
    outcome = routed.error or f"taken by {takers or 'no route'}"
    print(f"{routed.file}: {outcome}")
    if others := [(f"  {answer.route}", answer.reason) for answer in routed.routes if not answer.takes]:
        print_table(("  not by", "because"), others)
