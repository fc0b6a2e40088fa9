"""The operator's commands."""

from typing import Annotated, Any

import typer

from worker.cli.common import Config, Json, print_json, print_table, start
from worker.errors import ServiceError, SettingsError
from worker.ledger.states import JobStatus
from worker.logs import describe

app = typer.Typer()
audit_app = typer.Typer(help="Read and verify the audit chain.", no_args_is_help=True)
app.add_typer(audit_app, name="audit")


@app.command()
def jobs(
    config: Config = None,
    status: Annotated[JobStatus | None, typer.Option(help="Only jobs in this state.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model's jobs.")] = None,
    study: Annotated[str | None, typer.Option(help="Only jobs of this Study Instance UID.")] = None,
    json: Json = False,
) -> None:
    """List the jobs, oldest first."""
    from worker.ledger.database import Ledger
    from worker.ledger.listing import list_jobs

    with Ledger.existing(start(config)).read() as session:
        rows = list_jobs(session, status, model, study)
        if json:
            for row in rows:
                print_json(row)
        else:
            columns = ("job", "created_at", "study_uid", "model", "status", "undelivered")
            print_table((*columns, "note"), ([*(row[name] for name in columns), _note(row)] for row in rows))


@app.command()
def check(config: Config = None, json: Json = False) -> None:
    """Test the settings, data folder, database, broker, models and destinations."""
    from dicom_node.errors import PeerError
    from worker.checks import checks

    all_ok = True
    for name, run in checks(start(config)):
        try:
            ok, detail = True, run()
        except ModuleNotFoundError:
            raise
        except Exception as error:  # One failure must not hide the next.
            ok, detail = False, str(error) if isinstance(error, PeerError | SettingsError) else describe(error)
        all_ok &= ok
        if json:
            print_json({"check": name, "ok": ok, "detail": detail})
        else:
            print(f"{'ok' if ok else 'FAILED':7}{name}: {detail}", flush=True)
    raise typer.Exit(0 if all_ok else 1)


@audit_app.command()
def verify(config: Config = None, json: Json = False) -> None:
    """Check every record of the chain, and every file that a result rests on."""
    from worker.data_folder import DataFolder
    from worker.ledger.database import Ledger
    from worker.verification import Verification

    settings = start(config)
    verification = Verification(Ledger.existing(settings), DataFolder(settings.data_dir))
    problems = 0
    for problem in verification.problems():
        problems += 1
        (print_json({"problem": problem}) if json else print(problem))
    records, files, head = verification.records, verification.files, verification.head
    if json:
        print_json({"ok": not problems, "problems": problems, "records": records, "files": files, "head": head})
    elif problems:
        print(f"NOT verified: {problems} problem(s) in {records} records and {files} files.")
    else:
        print(f"Verified {records} records and {files} files. Head: {head}")
    raise typer.Exit(1 if problems else 0)


@audit_app.command()
def show(
    study_uid: Annotated[str, typer.Argument(help="A Study Instance UID.")], config: Config = None, json: Json = False
) -> None:
    """Print one study's records, from its arrival to the delivery of its result."""
    from worker.ledger import audit
    from worker.ledger.database import Ledger

    with Ledger.existing(start(config)).read() as session:
        records = [audit.as_json(event) for event in audit.events(session, study_uid)]
    if not records:
        raise ServiceError(f"there is no record of the study {study_uid}")
    for record in records:
        if json:
            print_json(record)
            continue
        print(*(record.pop(name) for name in ("record", "at", "kind")))
        for name, value in record.items():
            if value not in (None, [], {}) and name != "study_uid":
                print(f"    {name}: {value if isinstance(value, str) else audit.canonical(value)}")


def _note(job: dict[str, Any]) -> str:
    flagged = [finding["label"] for finding in job["findings"] if finding["flagged"]]
    notes = [
        job["withdrawn"] and "WITHDRAWN",
        *(f"remove {' and '.join(uids)} from {destination}" for destination, uids in job["remove"].items()),
        flagged and f"flagged {', '.join(flagged)}",
        job["reason"],
        job["delivery_error"],
    ]
    return "; ".join(str(note) for note in notes if note)
