"""`wetread audit`. These commands change nothing."""

from functools import partial
from typing import Annotated

import typer

from worker.cli.common import Config, Json, open_service, print_json
from worker.db.paging import every_item

app = typer.Typer()
audit_app = typer.Typer(help="Read and verify the audit chain.", no_args_is_help=True)
app.add_typer(audit_app, name="audit")


@audit_app.command()
def verify(
    checkpoint: Annotated[
        list[str] | None, typer.Option(help="What `audit head` once printed, or a file of such. May be repeated.")
    ] = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Check every record of the chain, and every file whose hash it holds."""
    from worker.admin.audit_log import AuditService, read_checkpoints

    checkpoints = [one for given in checkpoint or () for one in read_checkpoints(given)]
    verification = open_service(AuditService, config).verification(checkpoints)
    problems = 0
    for problem in verification.problems():
        problems += 1
        if json:
            print_json({"problem": problem})
        else:
            print(problem)
    records, files, last = verification.records, verification.files, str(verification.head)
    if json:
        counts = {"problems": problems, "records": records, "files": files, "checkpoints": len(checkpoints)}
        print_json({"ok": not problems, **counts, "head": last})
    elif problems:
        print(f"NOT verified: {problems} problem(s) in {records} records and {files} files.")
    else:
        against = f", against {len(checkpoints)} checkpoint(s)" if checkpoints else ""
        print(f"Verified {records} records and {files} files{against}. Head: {last}")
    raise typer.Exit(1 if problems else 0)


@audit_app.command()
def head(config: Config = None, json: Json = False) -> None:
    """Print a checkpoint, to keep where those who run this machine cannot change it."""
    from worker.admin.audit_log import AuditService

    checkpoint = open_service(AuditService, config).head()
    if json:
        print_json({"checkpoint": str(checkpoint), **checkpoint._asdict()})
    else:
        print(checkpoint)


@audit_app.command()
def show(
    study: Annotated[str, typer.Argument(help="A Study Instance UID, or an accession number.")],
    config: Config = None,
    json: Json = False,
) -> None:
    """Show all that happened to one study, from its arrival to the delivery of its results."""
    from worker.admin.audit_log import AuditService
    from worker.audit import chain, timeline

    records = every_item(partial(open_service(AuditService, config).study_records, study))
    if json:
        for record in records:
            print_json(chain.as_json(record))
    else:
        print(*timeline.describe_study(records), sep="\n")
