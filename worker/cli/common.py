"""Options and output that the commands share."""

import atexit
import gc
import json
import logging
import weakref
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from worker import actors

if TYPE_CHECKING:
    from worker.service import Service
    from worker.settings import Settings

log = logging.getLogger(__name__)

USUAL_FILE = Path("wetread.toml")
"""The settings file that `wetread init` writes. No command reads it unasked."""
_CONFIG_VARIABLE = "WETREAD_CONFIG"

AnyService = TypeVar("AnyService", bound="Service")

Config = Annotated[Path | None, typer.Option("--config", envvar=_CONFIG_VARIABLE, help="The settings, as TOML.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do it. Without this, the command only says what it would do.")]
DAY = ["%Y-%m-%d", "%Y%m%d"]
Since = Annotated[datetime | None, typer.Option(formats=DAY, help="Jobs that were made on this day or later.")]
Until = Annotated[datetime | None, typer.Option(formats=DAY, help="Jobs that were made on this day or earlier.")]
StudyUid = Annotated[str | None, typer.Option("--study", help="Only this Study Instance UID.")]
Accession = Annotated[str | None, typer.Option(help="Only this accession number.")]
PatientId = Annotated[str | None, typer.Option(help="Only this patient ID.")]
Finding = Annotated[str | None, typer.Option(help="Only results that flag this finding, such as pneumothorax.")]
BundleName = Annotated[
    str | None,
    typer.Option("--bundle", help="Only jobs of this bundle: its name, its folder, or the start of its digest."),
]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")]


def start(config: Path | None, device: str | None = None, takes_file: bool = True) -> "Settings":
    """Load the settings and set up logging. A command that never `takes_file` does not warn of an unused one."""
    from worker import logs
    from worker.settings.loading import load_settings

    settings = load_settings(config, device)
    logs.configure(settings.log_level, settings.log_format)
    if takes_file and config is None and USUAL_FILE.exists():
        log.warning("%s is not used: give it with --config, or set %s", USUAL_FILE, _CONFIG_VARIABLE)
    return settings


def open_service(service: type[AnyService], config: Path | None, device: str | None = None) -> AnyService:
    """A service on the daemon's database, acting for the user who runs this command."""
    opened = service.open(start(config, device), actors.logged_in())
    weakref.finalize(opened.database, opened.database.engine.dispose)  # At the latest, this runs when the command ends.
    end_quickly()
    return opened


def end_quickly() -> None:
    """Have Python skip its last garbage collection, which is a fifth of a short command. Leave no file open to it."""
    atexit.register(gc.freeze)


def day_of(given: datetime | None) -> date | None:
    """The day that a date option names. Typer gives it as a time."""
    return given.date() if given else None


def work_arguments(config: Path | None, models: Sequence[str] = (), device: str | None = None) -> list[str]:
    """The options for a `wetread work` that this command starts."""
    options = [("config", config), ("device", device), *(("model", model) for model in models)]
    return [f"--{name}={value}" for name, value in options if value]


def print_json(value: object) -> None:
    """Print a value as one line of JSON."""
    print(json.dumps(value), flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Cells are text and never markup, and a UID is never cut or folded to fit."""
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    console = Console(width=10_000)
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        print(line.rstrip())
