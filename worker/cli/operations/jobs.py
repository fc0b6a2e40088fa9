"""`wetread jobs` and `wetread resend`."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from worker.cli.common import (
    Accession,
    BundleName,
    Config,
    Finding,
    Json,
    PatientId,
    Since,
    StudyUid,
    Until,
    day_of,
    open_service,
    print_json,
    print_table,
)
from worker.db.paging import every_item
from worker.db.states import JobStatus
from worker.errors import InvalidRequestError

if TYPE_CHECKING:
    from worker.admin.jobs import JobService
    from worker.jobs.queue.listing import JobSummary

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
    study: StudyUid = None,
    since: Since = None,
    until: Until = None,
    accession: Accession = None,
    patient_id: PatientId = None,
    finding: Finding = None,
    bundle: BundleName = None,
    json: Json = False,
) -> None:
    """List the jobs, oldest first, or act on some."""
    from worker.admin.audit_log import narrowed
    from worker.db.job_filter import JobFilter

    if context.invoked_subcommand:
        if config:  # --config may also stand before `retry` or `cancel`.
            context.default_map = {context.invoked_subcommand: {"config": config}}
        return
    service = _service(config)
    wanted = JobFilter(status, model, study, day_of(since), day_of(until), accession, patient_id)
    found = every_item(partial(service.jobs, narrowed(service, wanted, finding, bundle)))
    if json:
        for job in found:
            print_json(asdict(job))
    else:
        columns = ("job", "created_at", "accession", "study_uid", "model", "status", "undelivered")
        print_table((*columns, "note"), ([*(getattr(job, name) for name in columns), _note(job)] for job in found))


@jobs_app.command()
def retry(numbers: Numbers, config: Config = None) -> None:
    """Queue failed, parked or cancelled jobs again, or end a queued one's wait."""
    print(*_service(config).retry(numbers), sep="\n")


@jobs_app.command()
def cancel(numbers: Numbers, config: Config = None) -> None:
    """Cancel unfinished jobs, or what finished ones have not yet delivered."""
    print(*_service(config).cancel(numbers), sep="\n")


@app.command()
def resend(
    numbers: Annotated[list[int] | None, typer.Argument(metavar="[JOB...]", max=2**31 - 1)] = None,
    parked: Annotated[bool, typer.Option("--parked", help="Every parked object, in place of some jobs.")] = False,
    destination: Annotated[list[str] | None, typer.Option(help="Only there, even if the route did not.")] = None,
    config: Config = None,
) -> None:
    """Have the daemon send stored results again, unchanged."""
    if bool(numbers) == parked:
        raise InvalidRequestError("give either the jobs' numbers or --parked")
    service = _service(config)
    done = service.resend(numbers, destination or ()) if numbers else service.resend_parked(destination or ())
    print("\n".join(done) or "Nothing is parked.")


def _service(config: Config) -> "JobService":
    from worker.admin.jobs import JobService

    return open_service(JobService, config)


def _note(job: "JobSummary") -> str:
    notes = []
    if job.trial:
        notes.append(f"TRIAL of {job.bundle:.12}")
    if job.withdrawn:
        notes.append("WITHDRAWN")
    notes += [f"remove {' and '.join(uids)} from {destination}" for destination, uids in job.remove.items()]
    if flagged := [finding["label"] for finding in job.findings if finding["flagged"]]:
        notes.append(f"flagged {', '.join(flagged)}")
    if job.reason:
        notes.append(job.reason)
    if job.parked:
        notes.append(f"{job.parked} PARKED")
    if job.delivery_error:
        notes.append(job.delivery_error)
    return "; ".join(notes)
