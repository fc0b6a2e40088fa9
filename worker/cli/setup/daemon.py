"""The commands that run wetread, and those that prepare and check it."""

from dataclasses import asdict
from typing import Annotated

import typer

from worker.cli.common import Config, Device, Json, print_json, start, work_arguments

app = typer.Typer()


@app.command()
def serve(config: Config = None) -> None:
    """Run the listener, scheduler, sender and one worker together."""
    from worker.loops import STOP_SECONDS, stop_on_signal
    from worker.processes.hangup import reload_on_hangup
    from worker.processes.supervisor import supervise

    reload_on_hangup(config)
    from worker.intake.reloading.in_force import InForce
    from worker.processes.daemon import running

    in_force, stop = InForce(start(config)), stop_on_signal(STOP_SECONDS)
    with running(in_force) as stop_receiving:
        status = supervise(work_arguments(config), stop, on_stop=stop_receiving, in_force=in_force)
    raise typer.Exit(status)


@app.command()
def listen(config: Config = None) -> None:
    """Run everything but the models."""
    from worker.loops import STOP_SECONDS, stop_on_signal
    from worker.processes.hangup import reload_on_hangup

    reload_on_hangup(config)
    from worker.intake.reloading.in_force import InForce
    from worker.processes.daemon import running

    in_force, stop = InForce(start(config)), stop_on_signal(STOP_SECONDS)
    with running(in_force):
        stop.wait()


@app.command()
def work(
    config: Config = None,
    model: Annotated[list[str] | None, typer.Option(help="Take only this model's jobs. May be repeated.")] = None,
    device: Device = None,
    health_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Serve /healthz and /readyz here.")] = None,
    supervisor: Annotated[int | None, typer.Option(hidden=True)] = None,
    replays_only: Annotated[bool, typer.Option("--replays-only", hidden=True)] = False,
) -> None:
    """Run a worker: on Celery if a broker is set, otherwise straight from the database."""
    from worker.loops import STOP_SECONDS, stop_on_signal
    from worker.processes.hangup import reload_on_hangup
    from worker.processes.supervisor import attach, child_settings

    if supervisor is None:
        reload_on_hangup(config)
        from worker.processes.workers.supervised import run_supervised

        settings, arguments = start(config, device), work_arguments(config, model or (), device)
        raise typer.Exit(run_supervised(settings, model or (), arguments, health_port, stop_on_signal(STOP_SECONDS)))
    from worker.jobs.queue.leases import ANY_MODEL

    settings, models = child_settings(config, device), model or [ANY_MODEL]
    if replays_only:
        from worker.processes.workers import builtin_worker

        builtin_worker.work(settings, models, (), attach(supervisor), live=False)
    else:
        from worker.processes.workers.startup import run_worker

        run_worker(settings, models, attach(supervisor))


@app.command()
def migrate(config: Config = None) -> None:
    """Make or upgrade the database's tables, as the daemon does when it starts."""

    from worker.storage.local import DataFolder
    from worker.storage.opening import prepare_database

    settings = start(config)
    DataFolder.of(settings).create()
    print(f"The database at {prepare_database(settings)} is up to date.")


@app.command()
def demo(
    console: Annotated[
        bool, typer.Option("--console", help="Stay up with some studies, and print a login link.")
    ] = False,
) -> None:
    """Send a real chest film through the daemon and show what comes back."""
    from worker import logs
    from worker.processes.demo import run_demo

    logs.configure("error" if console else "info")
    if console:
        from worker.processes.demo.console import run_console_demo

        run_console_demo()
    else:
        run_demo()


@app.command()
def check(config: Config = None, json: Json = False) -> None:
    """Test the settings, data folder, database, broker, models and destinations."""
    from worker.admin.preflight import run_checks
    from worker.processes import broker

    all_ok = True
    for result in run_checks(start(config), broker.check):
        all_ok &= result.ok
        if json:
            print_json(asdict(result))
        else:
            word = "WARNING" if result.warning else "ok" if result.ok else "FAILED"
            print(f"{word:6} {result.check}: {result.detail}", flush=True)
    raise typer.Exit(0 if all_ok else 1)
