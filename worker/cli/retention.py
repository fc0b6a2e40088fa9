"""The commands that remove things."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from worker import identity
from worker.cli.common import Config, Yes, start
from worker.errors import ServiceError, SettingsError
from worker.settings import Settings

if TYPE_CHECKING:
    from worker.custody import Custody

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
    from worker import retention
    from worker.ledger.tables import now

    before = now() - timedelta(days=older_than)
    removal = retention.prune(_custody(start(config)), before, identity.operator() if yes else None)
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
    from worker import retention
    from worker.ledger import scrubbing

    if (patient_id is None) == (study is None):
        raise SettingsError("give either --patient-id or --study")
    custody = _custody(settings := start(config))
    with custody.ledger.write() if yes else custody.ledger.read() as session:
        if patient_id is None:
            studies = retention.studies_with_patient_of(session, study or "")
        else:
            studies = retention.studies_of_patient(session, patient_id.strip(), issuer)
        if not studies and not (yes and scrubbing.unscrubbed(session)):
            raise ServiceError("there is no such patient")
        lines = [f"Study {one.study_uid}, accession {one.accession or 'none'}" for one in studies]
        removal = retention.erase(custody, session, studies, identity.operator() if yes else None)
    if yes:
        custody.sweep()
    if not studies:
        _scrub(custody)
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
        _scrub(custody)


def _scrub(custody: "Custody") -> None:
    from worker.ledger import scrubbing

    if not scrubbing.scrub(custody.ledger):
        raise ServiceError("a long read keeps the old rows in the database's files: repeat this command once it ends")


def _custody(settings: Settings) -> "Custody":
    from worker.custody import Custody
    from worker.ledger.database import Ledger

    return Custody(Ledger.existing(settings), settings.data_folder.existing())
