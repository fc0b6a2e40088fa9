"""`wetread prune`, `wetread erase` and `wetread keep`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from models import progress
from worker.cli.common import Config, Yes, open_service
from worker.errors import InvalidRequestError

app = typer.Typer()

_NOT_YET = "Nothing has been removed. To do it, add --yes."


@app.command()
@progress.shown()
def prune(
    older_than: Annotated[
        int, typer.Option(metavar="DAYS", min=0, max=10**5, help="Since a study's last object came.")
    ],
    yes: Yes = False,
    config: Config = None,
) -> None:
    """Remove the inputs of old studies. Their results and records stay, but cannot be replayed."""
    from worker.admin.retention import RetentionService

    before = datetime.now(UTC) - timedelta(days=older_than)
    removal = open_service(RetentionService, config).prune(before, dry_run=not yes)
    print(
        f"{'Removed' if yes else 'This would remove'} {removal.inputs} input(s) of {removal.studies} study(ies), "
        f"{removal.size / 1e6:,.1f} MB, last received before {before:%Y-%m-%d %H:%M} UTC."
    )
    if removal.inputs and not yes:
        print(f"Their jobs could no longer be replayed. {_NOT_YET}")


@app.command()
def erase(
    patient_id: Annotated[str | None, typer.Option(help="The patient's ID.")] = None,
    issuer: Annotated[str | None, typer.Option(help="Its issuer, where the ID has several.")] = None,
    study: Annotated[str | None, typer.Option(help="In place of an ID: the UID of one of their studies.")] = None,
    yes: Yes = False,
    config: Config = None,
) -> None:
    """Remove one patient's inputs, results and identifiers."""
    from worker.admin.retention import RetentionService

    if (patient_id is None) == (study is None):
        raise InvalidRequestError("give either --patient-id or --study")
    service = open_service(RetentionService, config)
    if patient_id is None:
        removal = service.erase_patient_of(study or "", dry_run=not yes)
    else:
        removal = service.erase_patient(patient_id, issuer, dry_run=not yes)
    if not removal.studies:
        service.scrub()
        print("There is no such patient. What an earlier erasure had left in the database's files is now gone.")
        return
    for study_uid, accession in removal.erased:
        print(f"Study {study_uid}, accession {accession or 'none'}")
    print(
        f"{'Erased' if yes else 'This would erase'} {removal.inputs} input(s), {removal.reports} result object(s), "
        f"and the patient ID and accession number of {removal.studies} study(ies)."
    )
    for destination, uids in removal.elsewhere.items():
        if destination != "folder" or service.settings.destinations:  # The default folder is ours, and was erased too.
            print(f"Out of reach, at {destination}: {' '.join(uids)}")
    if yes:
        service.scrub()
    else:
        print(_NOT_YET)


@app.command()
def keep(
    study: Annotated[str, typer.Argument(metavar="STUDY_UID", help="As `wetread status` shows it.")],
    config: Config = None,
) -> None:
    """Keep a study that was erased and has been sent again. `wetread status` then stops reporting it."""
    from worker.admin.retention import RetentionService

    open_service(RetentionService, config).keep_returned(study)
    print(f"Study {study} stays.")
