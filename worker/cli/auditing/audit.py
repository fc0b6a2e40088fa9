"""`wetread audit`."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from models import progress
from worker.cli.common import (
    DAY,
    Accession,
    BundleName,
    Config,
    Finding,
    Json,
    PatientId,
    Since,
    Until,
    day_of,
    open_service,
    print_json,
)
from worker.db.paging import every_item
from worker.errors import InvalidRequestError

if TYPE_CHECKING:
    from worker.audit.proof.checkpoints import KeptCheckpoint

app = typer.Typer()
audit_app = typer.Typer(help="Read, verify and export the audit chain.", no_args_is_help=True)
app.add_typer(audit_app, name="audit")


@audit_app.command()
@progress.shown()
def verify(
    checkpoint: Annotated[
        list[str] | None, typer.Option(help="What `audit head` once printed, or a file of such. May be repeated.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Check this export. That needs no database.")
    ] = None,
    fingerprint: Annotated[
        str | None, typer.Option(help="Of the key that must have signed the export, or else the checkpoints.")
    ] = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Check every record of the chain and every file whose hash it holds, or check an export."""
    from worker.audit.proof.checkpoints import read_checkpoints, read_fingerprint, signature_problems

    kept = [one for given in checkpoint or () for one in read_checkpoints(given)]
    pinned = None if fingerprint is None else read_fingerprint(fingerprint)
    if pinned and not (export or kept):
        raise InvalidRequestError("--fingerprint goes with --export or --checkpoint")
    problems = _print_problems(signature_problems(kept, None if export else pinned), json)
    if export:
        problems = _verify_export(export, pinned, kept, problems, json)
    else:
        problems = _verify_chain(config, kept, problems, json)
    raise typer.Exit(1 if problems else 0)


def _verify_chain(config: Path | None, kept: list["KeptCheckpoint"], problems: int, json: bool) -> int:
    from worker.admin.audit_log import AuditService

    verification = open_service(AuditService, config).verification(one.checkpoint for one in kept)
    problems += _print_problems(verification.problems(), json)
    records, files, last = verification.records, verification.files, str(verification.head)
    keys = sorted({one.signature.fingerprint for one in kept if one.signature})
    if json:
        counts = {"problems": problems, "records": records, "files": files, "checkpoints": len(kept)}
        print_json({"ok": not problems, **counts, "head": last, "fingerprints": keys})
    elif problems:
        print(f"NOT verified: {problems} problem(s) in {records} records and {files} files.")
    else:
        against = f", against {len(kept)} checkpoint(s)" if kept else ""
        print(f"Verified {records} records and {files} files{against}. Head: {last}")
        for key in keys:
            print(f"Key fingerprint: {key}")
    return problems


def _verify_export(path: Path, pinned: str | None, kept: list["KeptCheckpoint"], problems: int, json: bool) -> int:
    from worker.audit.proof.check import ExportCheck

    check = ExportCheck(path, pinned, [one.checkpoint for one in kept])
    problems += _print_problems(check.problems(), json)
    summary = check.summary
    if json:
        about = summary.manifest.model_dump(mode="json", include={"since", "until", "results"}) if summary else {}
        counts = {"problems": problems, "records": check.records, "checkpoints": check.matched_checkpoints}
        print_json({"ok": not problems, **counts, **about, "fingerprint": summary and summary.fingerprint})
    elif problems or summary is None:
        print(f"NOT verified: {problems} problem(s) in {path}.")
    else:
        manifest = summary.manifest
        period = f"from {manifest.since} to {manifest.until}"
        print(f"Verified {manifest.results} results {period}, and {check.records} records.")
        if kept:
            print(f"{check.matched_checkpoints} of the {len(kept)} checkpoint(s) name one of those records.")
        print(f"Key fingerprint: {summary.fingerprint}")
        if not pinned:
            print("Anyone can make a key. Compare this with the site's fingerprint, or give that as --fingerprint.")
    return problems


def _print_problems(problems: Iterable[str], json: bool) -> int:
    count = 0
    for problem in problems:
        count += 1
        if json:
            print_json({"problem": problem})
        else:
            print(problem)
    return count


@audit_app.command()
def head(
    signed: Annotated[bool, typer.Option("--signed", help="Add the site's signature. JSON always has it.")] = False,
    config: Config = None,
    json: Json = False,
) -> None:
    """Print a checkpoint, to keep where those who run this machine cannot change it."""
    from worker.admin.audit_log import AuditService
    from worker.audit.proof.checkpoints import KeptCheckpoint
    from worker.audit.signing import can_sign

    service = open_service(AuditService, config)
    if signed or (json and can_sign(service.settings)):
        kept = service.signed_head()
    else:
        kept = KeptCheckpoint(service.head(), None)
    if json:
        proof = {"signature": str(kept.signature), "fingerprint": kept.signature.fingerprint} if kept.signature else {}
        print_json({"checkpoint": str(kept.checkpoint), **kept.checkpoint._asdict(), **proof})
    else:
        print(kept)


@audit_app.command()
def show(
    study: Annotated[str | None, typer.Argument(help="A Study Instance UID, or an accession number.")] = None,
    since: Since = None,
    until: Until = None,
    accession: Accession = None,
    patient_id: PatientId = None,
    finding: Finding = None,
    bundle: BundleName = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Show all that happened to a study, from its arrival to the delivery of its results. Filters choose several."""
    from worker.admin.audit_log import AuditService, narrowed
    from worker.audit.timeline import StudyHistory, describe_studies
    from worker.db.job_filter import JobFilter

    if all(given is None for given in (study, since, until, accession, patient_id, finding, bundle)):
        raise InvalidRequestError("name a study, or choose some, such as with --since or --patient-id")
    service = open_service(AuditService, config)
    wanted = JobFilter(since=day_of(since), until=day_of(until), accession=accession, patient_id=patient_id)
    histories: Iterable[StudyHistory]
    histories = every_item(partial(service.histories, narrowed(service, wanted, finding, bundle), study))
    if json:
        for history in histories:
            for record in history.as_json():
                print_json(record)
        return
    total = None
    if study or accession:
        histories = list(histories)
        total = len(histories)
    for line in describe_studies(histories, total):
        print(line)


@audit_app.command("export")
@progress.shown()
def export_period(
    since: Annotated[datetime, typer.Option(formats=DAY, help="Jobs that were made on this day or later.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The zip file to write.")],
    until: Until = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Write a period's results as a table and a page, with the records that prove them, signed."""
    from worker.admin.audit_log import AuditService
    from worker.db.tables import now

    summary = open_service(AuditService, config).export(since.date(), (until or now().astimezone()).date(), out)
    manifest = summary.manifest
    if json:
        about = manifest.model_dump(mode="json", include={"since", "until", "results"})
        print_json({"file": str(out), **about, "fingerprint": summary.fingerprint})
    else:
        print(f"Wrote {manifest.results} results from {manifest.since} to {manifest.until} to {out}.")
        print(f"Key fingerprint: {summary.fingerprint}")
