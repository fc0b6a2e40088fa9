"""`wetread pull`."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from datetime import date, datetime, timedelta
from typing import Annotated

import typer

from worker.cli.common import DAY, Config, Json, print_json, start
from worker.errors import ServiceError, SettingsError
from worker.loops import stop_on_signal
from worker.settings import Settings
from worker.settings.sections import Destination

app = typer.Typer()


@app.command()
def pull(
    accession: Annotated[list[str] | None, typer.Option(help="An accession number. May be repeated.")] = None,
    since: Annotated[datetime | None, typer.Option(formats=DAY, help="Studies of this day and later.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=DAY, help="To this day. The default is yesterday.")] = None,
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
    from dicom_node.net.query_retrieve import Archive
    from worker.db.database import Database
    from worker.delivery.transports import peer_of
    from worker.intake.backfill import Pulled, Puller

    if bool(accession) == bool(since) or (until and not since):
        raise SettingsError("give either --accession, or --since and perhaps --until")
    keys = _days(since.date(), until.date() if until else None) if since else [one.strip() for one in accession or ()]
    if not all(keys) or any(set(str(key)) & set("*?\\") for key in keys):
        raise SettingsError("an accession number is given whole, with no wildcard")
    settings, stop = start(config), stop_on_signal()
    node, ours = _node(settings, source), settings.listener.ae_title
    archive, modalities = Archive(peer_of(node), ours), [one.upper() for one in modality or ()]
    studies = (study for key in keys if not stop.is_set() for study in archive.find(key, modalities))
    if dry_run:
        outcomes: Iterable[Pulled] = (Pulled(study, None, None) for study in studies)
    else:
        outcomes = Puller(Database.existing(settings), archive, node.name, to or ours, send).fetch(
            studies, per_minute, stop
        )
    count = failed = 0
    for one in outcomes:
        count, failed = count + 1, failed + bool(one.error)
        said = f"FAILED, {one.error}" if one.error else "found" if dry_run else f"{one.objects} object(s)"
        print_json(asdict(one)) if json else print(f"{one.study_uid}: {said}", flush=True)
    if stop.is_set() or failed or not count:
        hint = " Is the listener running, and does the PACS know it?" * bool(failed)
        raise ServiceError(
            f"{'stopped after' if stop.is_set() else 'found'} {count} study(ies), of which {failed} failed.{hint}"
        )
    if not dry_run:
        print(f"Fetched {count} study(ies). `wetread jobs` will show the results.", file=sys.stderr)


def _days(first: date, last: date | None) -> list[date | str]:
    """One search for each, since archives cut long answers short. Today's studies are still live."""
    if (last := last or date.today() - timedelta(days=1)) < first:
        raise SettingsError(f"the range ends on {last}, before it begins")
    return [first + timedelta(days=days) for days in range((last - first).days + 1)]


def _node(settings: Settings, name: str | None) -> Destination:
    nodes = [one for one in settings.destinations if one.ae_title and name in (None, one.name)]
    if len(nodes) != 1:
        raise SettingsError("name with --from one of the destinations that has an ae_title, host and port")
    return nodes[0]
