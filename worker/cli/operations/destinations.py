"""`wetread destinations`: what to do with results for a destination that has left the settings."""

from typing import TYPE_CHECKING, Annotated

import typer

from worker import actors
from worker.cli.common import Config, start
from worker.errors import SettingsError
from worker.settings import Settings

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

app = typer.Typer()
destinations_app = typer.Typer(no_args_is_help=True, help="Deal with a destination that has left the settings.")
app.add_typer(destinations_app, name="destinations")

Former = Annotated[str, typer.Argument(help="The name that the settings no longer have.")]


@destinations_app.command()
def rename(old: Former, new: Annotated[str, typer.Argument(help="Its name now.")], config: Config = None) -> None:
    """Send what waits for a former destination, and its future rejection notes, to a present one."""
    from worker.db.database import Database
    from worker.delivery import destinations

    settings = start(config)
    if new not in settings.wanted:
        raise SettingsError(f"there is no destination {new!r} in the settings")
    with Database.existing(settings).write() as session:
        _require_former(session, settings, old)
        destinations.rename(session, {old: new}, actors.operator())
    print(f"What was meant for {old} now goes to {new}.")


@destinations_app.command()
def drop(old: Former, config: Config = None) -> None:
    """Cancel what waits for a former destination, and queue nothing more for it."""
    from worker.db.database import Database
    from worker.delivery import destinations, outbox

    settings = start(config)
    with Database.existing(settings).write() as session:
        _require_former(session, settings, old)
        destinations.drop(session, old, actors.operator())
        count = outbox.cancel_for(session, old, "an operator dropped its destination")
    print(f"{count} undelivered object(s) will not be sent to {old}.")


def _require_former(session: "Session", settings: Settings, name: str) -> None:
    from worker.delivery import outbox

    if name in settings.wanted:
        raise SettingsError(f"the destination {name!r} is still in the settings")
    if not outbox.has_rows_for(session, name):
        raise SettingsError(f"no result was ever queued for a destination {name!r}")
