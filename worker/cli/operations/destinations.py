"""`wetread destinations`: what to do with results for a destination that has left the settings."""

from typing import Annotated

import typer

from worker.cli.common import Config, open_service

app = typer.Typer()
destinations_app = typer.Typer(no_args_is_help=True, help="Deal with a destination that has left the settings.")
app.add_typer(destinations_app, name="destinations")

Former = Annotated[str, typer.Argument(help="The name that the settings no longer have.")]


@destinations_app.command()
def rename(old: Former, new: Annotated[str, typer.Argument(help="Its name now.")], config: Config = None) -> None:
    """Send what waits for a former destination, and its future rejection notes, to a present one."""
    from worker.admin.destinations import DestinationService

    open_service(DestinationService, config).rename(old, new)
    print(f"What was meant for {old} now goes to {new}.")


@destinations_app.command()
def drop(old: Former, config: Config = None) -> None:
    """Cancel what waits for a former destination, and queue nothing more for it."""
    from worker.admin.destinations import DestinationService

    count = open_service(DestinationService, config).drop(old)
    print(f"{count} undelivered object(s) will not be sent to {old}.")
