"""`wetread jobs reread` and `wetread jobs withdraw`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from models import progress
from worker.cli.common import (
    Accession,
    BundleName,
    Config,
    Json,
    Since,
    StudyUid,
    Until,
    Yes,
    day_of,
    open_service,
    print_json,
    print_table,
)

if TYPE_CHECKING:
    from worker.admin.deployments.repair import Repair, RepairService
    from worker.db.job_filter import JobFilter

jobs_app = typer.Typer()
"""Commands that join `wetread jobs`."""

Model = Annotated[str | None, typer.Option(help="Only this model's results, and the drafts that follow them.")]
_NOT_YET = "Nothing has been changed: add --yes to do it."


@jobs_app.command()
@progress.shown()
def reread(
    bundle: BundleName = None,
    since: Since = None,
    until: Until = None,
    study: StudyUid = None,
    accession: Accession = None,
    model: Model = None,
    yes: Yes = False,
    config: Config = None,
    json: Json = False,
) -> None:
    """Read past studies again with the present bundle, and replace their results."""
    service, wanted = _selection(config, bundle, since, until, study, accession, model)
    repairs = service.reread(wanted, dry_run=not yes)
    _print(repairs, json, yes, "new result to")
    if not json:
        count = sum(not repair.skipped for repair in repairs)
        print(
            f"{'Queued' if yes else 'This would queue'} {count} job(s), and skip{'ped' * yes} {len(repairs) - count}."
        )
        if count:
            bundles = sorted({f"{one.new_bundle:.12} ({one.model})" for one in repairs if one.new_bundle})
            print(f"They are read by {' and '.join(bundles)}.")
            print("That happens behind live work: `wetread status` shows the queue." if yes else _NOT_YET)


@jobs_app.command()
@progress.shown()
def withdraw(
    bundle: BundleName = None,
    since: Since = None,
    until: Until = None,
    study: StudyUid = None,
    accession: Accession = None,
    model: Model = None,
    yes: Yes = False,
    config: Config = None,
    json: Json = False,
) -> None:
    """Retract results: each destination that may hold one gets a rejection note. Unfinished jobs are cancelled."""
    service, wanted = _selection(config, bundle, since, until, study, accession, model)
    repairs = service.withdraw(wanted, dry_run=not yes)
    _print(repairs, json, yes, "retracted from")
    if not json:
        print(f"{'Withdrew' if yes else 'This would withdraw'} {len(repairs)} result(s) or unfinished job(s).")
        for name in service.still_live(wanted):
            print(f"{name} still reads new studies.")
        print("Not every PACS acts on a rejection note: `wetread jobs` lists what to remove." if yes else _NOT_YET)


def _selection(
    config: Config,
    bundle: BundleName,
    since: Since,
    until: Until,
    study: StudyUid,
    accession: Accession,
    model: Model,
) -> tuple["RepairService", "JobFilter"]:
    from worker.admin.audit_log import narrowed
    from worker.admin.deployments.repair import RepairService
    from worker.db.job_filter import JobFilter

    service = open_service(RepairService, config)
    wanted = JobFilter(model=model, study_uid=study, since=day_of(since), until=day_of(until), accession=accession)
    return service, narrowed(service, wanted, None, bundle)


def _print(repairs: Sequence["Repair"], json: bool, done: bool, destinations: str) -> None:
    if json:
        for repair in repairs:
            print_json(asdict(repair) | {"dry_run": not done})
        return
    rows = (
        (
            *(one.job, one.study_uid, one.accession, one.model, f"{one.bundle:.12}", ", ".join(one.flagged)),
            f"SKIPPED: {one.skipped}" if one.skipped else ", ".join(one.destinations) or "nowhere",
        )
        for one in repairs
    )
    print_table(("job", "study_uid", "accession", "model", "bundle", "flagged", destinations), rows)
