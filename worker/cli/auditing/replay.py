"""`wetread replay`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from models import progress
from worker.cli.common import (
    Accession,
    Config,
    Device,
    Json,
    Since,
    StudyUid,
    Until,
    day_of,
    open_service,
    print_json,
    print_table,
    work_arguments,
)
from worker.db.paging import every_item
from worker.errors import InvalidRequestError, NotFoundError, UnavailableError

if TYPE_CHECKING:
    from worker.replay.service import ReplayService

app = typer.Typer()

_LAST = 2**31 - 1


@app.command()
@progress.shown()
def replay(
    everything: Annotated[bool, typer.Option("--all", help="Every job that has a result.")] = False,
    since: Since = None,
    until: Until = None,
    study: StudyUid = None,
    accession: Accession = None,
    model: Annotated[str | None, typer.Option(help="Only this model's jobs.")] = None,
    status: Annotated[Literal["done", "declined", "failed"] | None, typer.Option(help="Jobs that ended so.")] = None,
    bundle: Annotated[str | None, typer.Option(help="Try this bundle in place of the one that was used.")] = None,
    resume: Annotated[int | None, typer.Option(max=_LAST, help="Go on with this replay, or report it again.")] = None,
    cancel: Annotated[int | None, typer.Option(max=_LAST, help="Cancel what is left of this replay.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the replays.")] = False,
    csv: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the report as a table.")] = None,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the report as one page.")] = None,
    json: Json = False,
    config: Config = None,
    device: Device = None,
) -> None:
    """Read past studies again, and compare with what was recorded. Nothing is sent."""
    from worker.db.job_filter import JobFilter
    from worker.replay.service import ReplayService

    selection = JobFilter(status, model, study, day_of(since), day_of(until), accession)
    choosing = everything or selection != JobFilter()
    if sum([choosing, resume is not None, cancel is not None, listing]) != 1 or (bundle and not choosing):
        raise InvalidRequestError(
            "choose jobs, such as with --all or --since, or else give one of --resume, --cancel, --list"
        )
    for path in (csv, html):
        if path and not path.parent.is_dir():
            raise NotFoundError(f"there is no folder {path.parent}")
    service = open_service(ReplayService, config, device)
    if listing:
        _print_replays(service, json)
    elif cancel is not None:
        service.cancel(cancel)
        print(f"Replay {cancel} is cancelled.", file=sys.stderr)
    else:
        number = service.start(selection, bundle) if resume is None else resume
        if not service.get(number).ended_at:
            _wait_for(service, number, work_arguments(config, device=device))
        _report(service, number, csv, html, json)


def _wait_for(service: "ReplayService", number: int, arguments: list[str]) -> None:
    """Show the progress until the replay ends: as a bar on a terminal, and otherwise as a line for each tenth."""
    from worker.loops import stop_on_signal
    from worker.processes.replay_watch import follow

    tenths_shown = set()
    with progress.bar(f"Replay {number}") as move_bar:

        def show(ended: int, total: int) -> None:
            move_bar(ended, total)
            tenth = 10 * ended // total
            if not progress.is_shown() and tenth not in tenths_shown:
                tenths_shown.add(tenth)
                print(f"Replay {number}: {ended} of {total}", file=sys.stderr)

        if not follow(service.settings, service.database, number, arguments, stop_on_signal(), show):
            raise UnavailableError(f"replay {number} stays on the queue: give --resume {number} or --cancel {number}")


def _report(service: "ReplayService", number: int, csv: Path | None, html: Path | None, json: bool) -> None:
    from worker.replay import reports

    if csv:
        reports.write_csv(service, number, csv)
    if html:
        reports.write_html(service, number, html)
    if json:
        for row in service.all_reruns(number):
            print_json(row)
    else:
        _print_differences(service, number)
    verdicts = service.verdicts(number)
    counts = ", ".join(f"{count} {verdict.replace('_', ' ')}" for verdict, count in verdicts.items())
    print(f"Replay {number}: {counts}.", file=sys.stderr if json else sys.stdout)
    raise typer.Exit(1 if verdicts["different"] or verdicts["not_replayable"] else 0)


def _print_differences(service: "ReplayService", number: int) -> None:
    from worker.replay import reports

    for row in filter(reports.noteworthy, service.all_reruns(number)):
        print(f"Job {row['job']}, {row['model']}, study {row['study_uid']}: {row['verdict'].replace('_', ' ')}")
        for line in (*reports.flips(row), *reports.notes(row)):
            print(f"  {line}")
    if by_label := reports.flips_by_label(service.all_reruns(number)):
        counts = ([*names, count[True], count[False]] for names, count in by_label.items())
        print_table(("model", "finding", "newly flagged", "no longer flagged"), counts)


def _print_replays(service: "ReplayService", json: bool) -> None:
    rows = [asdict(summary) for summary in every_item(service.replays)]
    if json:
        for row in rows:
            print_json(row)
    else:
        print_table(list(rows[0]) if rows else ["replay"], (list(row.values()) for row in rows))
