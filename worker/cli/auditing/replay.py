"""`wetread replay`."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from models.bundle import registry
from models.errors import ModelError
from worker import actors
from worker.cli.common import DAY, Config, Device, Json, print_json, print_table, start, work_arguments
from worker.errors import ServiceError, SettingsError, as_usage_error
from worker.loops import stop_on_signal
from worker.settings import Settings

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from worker.db.database import Database
    from worker.replay.records import Selection

app = typer.Typer()

_LAST = 2**31 - 1


@app.command()
def replay(
    everything: Annotated[bool, typer.Option("--all", help="Every job that has a result.")] = False,
    since: Annotated[datetime | None, typer.Option(formats=DAY, help="Jobs of this day and later.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=DAY, help="Jobs of this day and earlier.")] = None,
    study: Annotated[str | None, typer.Option(help="A Study Instance UID.")] = None,
    accession: Annotated[str | None, typer.Option(help="An accession number.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model's jobs.")] = None,
    status: Annotated[Literal["done", "declined", "failed"] | None, typer.Option(help="Jobs that ended so.")] = None,
    bundle: Annotated[str | None, typer.Option(help="Try this bundle in place of the one that was used.")] = None,
    resume: Annotated[int | None, typer.Option(max=_LAST, help="Go on with this replay, or report it again.")] = None,
    cancel: Annotated[int | None, typer.Option(max=_LAST, help="Call off what is left of this replay.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the replays.")] = False,
    csv: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the report as a table.")] = None,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the report as one page.")] = None,
    json: Json = False,
    config: Config = None,
    device: Device = None,
) -> None:
    """Read past studies again, and compare with what was recorded. Nothing is sent."""
    from worker.db.database import Database
    from worker.replay import records, reports

    selection = records.Selection(since and since.date(), until and until.date(), study, accession, model, status)
    choosing = everything or selection != records.Selection()
    if sum([choosing, resume is not None, cancel is not None, listing]) != 1 or (bundle and not choosing):
        raise SettingsError(
            "choose jobs, such as with --all or --since, or else give one of --resume, --cancel, --list"
        )
    for folder in (path.parent for path in (csv, html) if path):
        if not folder.is_dir():
            raise SettingsError(f"there is no folder {folder}")
    settings = start(config, device)
    database = Database.existing(settings)
    if listing:
        return _list(database, json)
    if cancel is not None:
        with database.write() as session:
            records.cancel(session, records.find(session, cancel), actors.operator())
        return print(f"Replay {cancel} is cancelled.", file=sys.stderr)

    number = _start(settings, database, selection, bundle) if resume is None else resume
    _follow(settings, database, number, work_arguments(config, device=device))
    with database.read() as session:
        for path, write in ((csv, reports.write_csv), (html, reports.write_html)):
            if path:
                write(session, records.find(session, number), path)
        if json:
            for row in records.rows(session, number):
                print_json(row)
        else:
            _tell(session, number)
        verdicts = records.verdicts(session, number)
    counts = ", ".join(f"{count} {verdict.replace('_', ' ')}" for verdict, count in verdicts.items())
    print(f"Replay {number}: {counts}.", file=sys.stderr if json else sys.stdout)
    raise typer.Exit(1 if verdicts["different"] or verdicts["not_replayable"] else 0)


def _start(settings: Settings, database: "Database", selection: "Selection", bundle: str | None) -> int:
    from models.bundle.folders import find_bundle
    from worker.replay import records

    folder = settings.data_folder.existing()
    with as_usage_error(ModelError):
        if selection.model:
            registry.task(selection.model)
        candidate = find_bundle(bundle) if bundle else None
    if candidate:
        if selection.model not in (None, task := candidate.manifest.task):
            raise SettingsError(f"{bundle} is a bundle for {task}, not for {selection.model}")
        selection = replace(selection, model=task)
        folder.keep_bundle(candidate)
        folder.keep_backbone(candidate.manifest.backbone)
    with database.write() as session:
        return records.start(session, selection, candidate.digest if candidate else None, actors.operator()).id


def _follow(settings: Settings, database: "Database", number: int, arguments: list[str]) -> None:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from worker.processes.replay_watch import follow
    from worker.replay import records

    with database.read() as session:
        if records.find(session, number).ended_at:
            return
    console, tenths = Console(stderr=True), set()
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True)
    task = bar.add_task(f"Replay {number}")

    def show(ended: int, total: int) -> None:
        bar.update(task, completed=ended, total=total)
        if not console.is_terminal and 10 * ended // total not in tenths:
            tenths.add(10 * ended // total)
            print(f"Replay {number}: {ended} of {total}", file=sys.stderr)

    with bar if console.is_terminal else ExitStack():
        if not follow(settings, database, number, arguments, stop_on_signal(), show):
            raise ServiceError(f"replay {number} stays on the queue: give --resume {number} or --cancel {number}")


def _tell(session: "Session", number: int) -> None:
    from worker.replay import records, reports

    for row in filter(reports.noteworthy, records.rows(session, number)):
        print(f"Job {row['job']}, {row['model']}, study {row['study_uid']}: {row['verdict'].replace('_', ' ')}")
        for line in (*reports.flips(row), *reports.notes(row)):
            print(f"  {line}")
    if by_label := reports.flips_by_label(records.rows(session, number)):
        counts = ([*names, count[True], count[False]] for names, count in by_label.items())
        print_table(("model", "finding", "newly flagged", "no longer flagged"), counts)


def _list(database: "Database", json: bool) -> None:
    from worker.replay import records

    with database.read() as session:
        rows = list(records.summaries(session))
    if json:
        for row in rows:
            print_json(row)
    else:
        print_table(list(rows[0]) if rows else ["replay"], (list(row.values()) for row in rows))
