"""Listing jobs, and moving on those that are stuck."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from worker import actors
from worker.cli.common import Config, Json, print_json, print_table, start
from worker.db.states import JobStatus
from worker.errors import SettingsError

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from worker.db.database import Database

app = typer.Typer()
jobs_app = typer.Typer(invoke_without_command=True)
app.add_typer(jobs_app, name="jobs")

Numbers = Annotated[list[int], typer.Argument(metavar="JOB...", help="As `wetread jobs` numbers them.", max=2**31 - 1)]


@jobs_app.callback()
def jobs(
    context: typer.Context,
    config: Config = None,
    status: Annotated[JobStatus | None, typer.Option(help="Only jobs in this state.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model's jobs.")] = None,
    study: Annotated[str | None, typer.Option(help="Only jobs of this Study Instance UID.")] = None,
    json: Json = False,
) -> None:
    """List the jobs, oldest first, or retry or cancel some."""
    from worker.admin.job_list import list_jobs
    from worker.db.database import Database

    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"config": config}} if config else None
        return
    with Database.existing(start(config)).read() as session:
        rows = list_jobs(session, status, model, study)
        if json:
            for row in rows:
                print_json(row)
        else:
            columns = ("job", "created_at", "study_uid", "model", "status", "undelivered")
            print_table((*columns, "note"), ([*(row[name] for name in columns), _note(row)] for row in rows))


@jobs_app.command()
def retry(numbers: Numbers, config: Config = None) -> None:
    """Queue failed, parked or cancelled jobs again, or end a queued one's wait."""
    from worker.admin import jobs
    from worker.db.database import Database

    _each(Database.existing(start(config)), numbers, jobs.retry)


@jobs_app.command()
def cancel(numbers: Numbers, config: Config = None) -> None:
    """Call off unfinished jobs, or what finished ones have not yet delivered."""
    from worker.admin import jobs
    from worker.db.database import Database

    _each(Database.existing(start(config)), numbers, jobs.cancel)


@app.command()
def resend(
    numbers: Annotated[list[int] | None, typer.Argument(metavar="[JOB...]", max=2**31 - 1)] = None,
    parked: Annotated[bool, typer.Option("--parked", help="Every parked object, in place of some jobs.")] = False,
    destination: Annotated[list[str] | None, typer.Option(help="Only there, even if the route did not.")] = None,
    config: Config = None,
) -> None:
    """Have the daemon send stored results again, unchanged."""
    from worker.admin import jobs
    from worker.db.database import Database

    settings, names = start(config), destination or []
    if bool(numbers) == parked:
        raise SettingsError("give either the jobs' numbers or --parked")
    if unknown := set(names).difference(settings.wanted):
        raise SettingsError(f"there is no destination {min(unknown)!r} in the settings")
    database = Database.existing(settings)
    with database.read() as session:
        numbers = numbers or jobs.with_parked_deliveries(session, names)
    if not numbers:
        print("Nothing is parked.")
    where = {name: settings.wanted[name] for name in names}
    _each(database, numbers, lambda session, job, operator: jobs.resend(session, job, where, operator, parked))


def _each(database: "Database", numbers: Iterable[int], act: "Callable[[Session, int, str], str]") -> None:
    """All or none."""
    with database.write() as session:
        done = [act(session, number, actors.operator()) for number in dict.fromkeys(numbers)]
    for line in done:
        print(line)


def _note(job: dict[str, Any]) -> str:
    flagged = [finding["label"] for finding in job["findings"] if finding["flagged"]]
    notes = [
        job["trial"] and f"TRIAL of {job['bundle']:.12}",
        job["withdrawn"] and "WITHDRAWN",
        *(f"remove {' and '.join(uids)} from {destination}" for destination, uids in job["remove"].items()),
        flagged and f"flagged {', '.join(flagged)}",
        job["reason"],
        job["parked"] and f"{job['parked']} PARKED",
        job["delivery_error"],
    ]
    return "; ".join(str(note) for note in notes if note)
