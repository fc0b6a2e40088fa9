"""The commands that remove things."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from worker import actors
from worker.cli.common import Config, Yes, start
from worker.errors import ServiceError, SettingsError
from worker.settings import Settings

if TYPE_CHECKING:
    from worker.storage.journal import Journal

app = typer.Typer()

_NOT_YET = "Nothing has been removed. To do it, add --yes."


@app.command()
def prune(
    older_than: Annotated[
        int, typer.Option(metavar="DAYS", min=0, max=10**5, help="Since a study's last object came.")
    ],
    yes: Yes = False,
    config: Config = None,
) -> None:
    """Remove the inputs of old studies. Their results and records stay, but cannot be replayed."""
    from worker.admin import retention
    from worker.db.tables import now

    before = now() - timedelta(days=older_than)
    removal = retention.prune(_journal(start(config)), before, actors.operator() if yes else None)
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
    from worker.admin import retention
    from worker.storage import scrubbing

    if (patient_id is None) == (study is None):
        raise SettingsError("give either --patient-id or --study")
    journal = _journal(settings := start(config))
    with journal.database.write() if yes else journal.database.read() as session:
        if patient_id is None:
            studies = retention.studies_with_patient_of(session, study or "")
        else:
            studies = retention.studies_of_patient(session, patient_id.strip(), issuer)
        if not studies and not (yes and scrubbing.unscrubbed(session)):
            raise ServiceError("there is no such patient")
        lines = [f"Study {one.study_uid}, accession {one.accession or 'none'}" for one in studies]
        removal = retention.erase(journal, session, studies, actors.operator() if yes else None)
    if yes:
        journal.sweep()
    if not studies:
        _scrub(journal)
        print("There is no such patient. What an earlier erasure had left in the database's files is now gone.")
        return
    print(*lines, sep="\n")
    print(
        f"{'Erased' if yes else 'This would erase'} {removal.inputs} input(s), {removal.reports} result object(s), "
        f"and the patient ID and accession number of {removal.studies} study(ies)."
    )
    for destination, uids in removal.elsewhere.items():
        if destination != "folder" or settings.destinations:
            print(f"Out of reach, at {destination}: {' '.join(uids)}")
    if not yes:
        print(_NOT_YET)
    else:
        _scrub(journal)


def _scrub(journal: "Journal") -> None:
    from worker.storage import scrubbing

    if not scrubbing.scrub(journal.database):
        raise ServiceError("a long read keeps the old rows in the database's files: repeat this command once it ends")


def _journal(settings: Settings) -> "Journal":
    from worker.db.database import Database
    from worker.storage.journal import Journal

    return Journal(Database.existing(settings), settings.data_folder.existing())
