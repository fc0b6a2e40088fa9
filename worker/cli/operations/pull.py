"""`wetread pull`."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from models import progress
from worker import actors
from worker.cli.common import DAY, Config, Json, print_json, start
from worker.errors import InvalidRequestError, UnavailableError

if TYPE_CHECKING:
    from worker.intake.backfill import PulledStudy

app = typer.Typer()


@app.command()
@progress.shown()
def pull(
    accession: Annotated[list[str] | None, typer.Option(help="An accession number. May be repeated.")] = None,
    since: Annotated[
        datetime | None, typer.Option("--study-since", "--since", formats=DAY, help="The first Study Date.")
    ] = None,
    until: Annotated[
        datetime | None,
        typer.Option("--study-until", "--until", formats=DAY, help="The last. The default is yesterday."),
    ] = None,
    modality: Annotated[list[str] | None, typer.Option(help="Only studies that have it. May be repeated.")] = None,
    source: Annotated[str | None, typer.Option("--from", help="The destination to ask, if there are several.")] = None,
    to: Annotated[str | None, typer.Option(help="A route's called title, in place of the listener's.")] = None,
    per_minute: Annotated[float, typer.Option(min=0.01, help="The most studies to ask for in a minute.")] = 6,
    send: Annotated[bool, typer.Option("--send", help="Send the results too, into these signed studies.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the studies.")] = False,
    config: Config = None,
    json: Json = False,
) -> None:
    """Fetch past studies from the PACS, to be read behind live work. Their results are recorded, and not sent."""
    from worker.intake.backfill import PulledStudy, Puller, Source, accession_keys, day_keys
    from worker.loops import stop_on_signal
    from worker.storage.opening import open_database

    if bool(accession) == bool(since) or (until and not since):
        raise InvalidRequestError("give either --accession, or --study-since and perhaps --study-until")
    keys = day_keys(since.date(), until.date() if until else None) if since else accession_keys(accession or ())
    settings, stop = start(config), stop_on_signal()
    archive = Source.of(settings, source)
    studies = archive.find(keys, modality or (), stop)
    if dry_run:
        count, failed = _print_each(map(PulledStudy, studies), json)
    else:
        puller = Puller(open_database(settings), actors.logged_in(), archive, to or settings.listener.ae_title, send)
        count, failed = _print_each(puller.fetch(studies, per_minute, stop), json)
    if stop.is_set() or failed or not count:
        message = f"{'stopped after' if stop.is_set() else 'found'} {count} study(ies), of which {failed} failed."
        if failed:
            message += " Is the listener running, and does the PACS know it?"
        raise UnavailableError(message)
    if not dry_run:
        print(f"Fetched {count} study(ies). `wetread jobs` will show the results.", file=sys.stderr)


def _print_each(studies: Iterable["PulledStudy"], json: bool) -> tuple[int, int]:
    """Print a line for each study as it comes. Returns how many there were, and how many failed."""
    count = failed = 0
    for study in progress.tracked(studies, "Studies"):
        count += 1
        if study.error:
            failed += 1
            outcome = f"FAILED, {study.error}"
        else:
            outcome = "found" if study.objects is None else f"{study.objects} object(s)"
        if json:
            print_json(asdict(study))
        else:
            print(f"{study.study_uid}: {outcome}", flush=True)
    return count, failed
