"""`wetread audit`. These commands only look."""

import re
from pathlib import Path
from typing import Annotated

import typer

from worker.cli.common import Config, Json, print_json, start
from worker.errors import ServiceError, SettingsError

app = typer.Typer()
audit_app = typer.Typer(help="Read and verify the audit chain.", no_args_is_help=True)
app.add_typer(audit_app, name="audit")

_CHECKPOINT = r"(?i)\b(\d{1,18}):([0-9a-f]{64})\b"


@audit_app.command()
def verify(
    checkpoint: Annotated[
        list[str] | None, typer.Option(help="What `audit head` once printed, or a file of such. May be repeated.")
    ] = None,
    config: Config = None,
    json: Json = False,
) -> None:
    """Check every record of the chain, and every file that it vouches for."""
    from worker.audit.chain import Checkpoint
    from worker.audit.verify import Verification
    from worker.db.database import Database

    settings = start(config)
    kept = [Checkpoint(int(record), digest.lower()) for one in checkpoint or () for record, digest in _checkpoints(one)]
    verification = Verification(Database.existing(settings), settings.data_folder, kept)
    problems = 0
    for problem in verification.problems():
        problems += 1
        (print_json({"problem": problem}) if json else print(problem))
    records, files, last = verification.records, verification.files, str(verification.head)
    if json:
        counts = {"problems": problems, "records": records, "files": files, "checkpoints": len(kept)}
        print_json({"ok": not problems, **counts, "head": last})
    elif problems:
        print(f"NOT verified: {problems} problem(s) in {records} records and {files} files.")
    else:
        against = f", against {len(kept)} checkpoint(s)" * bool(kept)
        print(f"Verified {records} records and {files} files{against}. Head: {last}")
    raise typer.Exit(1 if problems else 0)


@audit_app.command()
def head(config: Config = None, json: Json = False) -> None:
    """Print a checkpoint, to keep where those who run this machine cannot change it."""
    from worker.audit import chain
    from worker.db.database import Database

    with Database.existing(start(config)).read() as session:
        checkpoint = chain.head(session)
    print_json({"checkpoint": str(checkpoint), **checkpoint._asdict()}) if json else print(checkpoint)


@audit_app.command()
def show(
    study: Annotated[str, typer.Argument(help="A Study Instance UID, or an accession number.")],
    config: Config = None,
    json: Json = False,
) -> None:
    """Tell one study's story, from the association to the delivery."""
    from worker.audit import chain
    from worker.audit.timeline import tell
    from worker.db.database import Database

    with Database.existing(start(config)).read() as session:
        events = chain.of_study(session, study)
    if not events:
        raise ServiceError(f"there is no record of the study {study}")
    parts = list(dict.fromkeys(event.study_id for event in events))
    for event in events if json else sorted(events, key=lambda event: parts.index(event.study_id)):
        if event.hash != chain.hash_of(event):
            raise ServiceError(f"record {event.id} has been changed: run `wetread audit verify`")
        record = chain.as_json(event)
        if json:
            print_json(record)
            continue
        if event is next(first for first in events if first.study_id == event.study_id):
            which = f" (patient or study {parts.index(event.study_id) + 1} of {len(parts)})" * (len(parts) > 1)
            print(f"Study {record['study_uid']}{which}")
        print(*tell(record), sep="\n")


def _checkpoints(given: str) -> list[tuple[str, str]]:
    if whole := re.fullmatch(_CHECKPOINT, given.strip()):
        return [(whole[1], whole[2])]
    text = Path(given).read_text(encoding="utf-8-sig", errors="replace") if Path(given).is_file() else ""
    lines = [line for line in text.splitlines() if line.strip()]
    if not lines or not all(re.search(_CHECKPOINT, line) for line in lines):
        raise SettingsError(f"{given} is neither a checkpoint, NUMBER:HASH, nor a UTF-8 file with one on each line")
    return re.findall(_CHECKPOINT, text)
