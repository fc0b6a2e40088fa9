"""The commands that keep running."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from models import registry
from models.errors import ModelError
from worker.cli.common import Config, Device, start
from worker.errors import as_usage_error
from worker.loops import stop_on_signal
from worker.supervisor import attach, supervise

app = typer.Typer()


@app.command()
def serve(config: Config = None) -> None:
    """Run the listener, scheduler, sender and one worker together."""
    from worker.daemon import running

    settings, stop = start(config), stop_on_signal()
    with running(settings) as close_door:
        status = supervise(_work_arguments(config), stop, on_stop=close_door)
    raise typer.Exit(status)


@app.command()
def listen(config: Config = None) -> None:
    """Run everything but the models."""
    from worker.daemon import running

    settings, stop = start(config), stop_on_signal()
    with running(settings):
        stop.wait()


@app.command()
def work(
    config: Config = None,
    model: Annotated[list[str] | None, typer.Option(help="Take only this model's jobs. May be repeated.")] = None,
    device: Device = None,
    supervisor: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run a worker: on Celery if a broker is set, otherwise straight from the database."""
    settings, models = start(config, device), model or list(registry.TASKS)
    with as_usage_error(ModelError):
        for name in models:
            registry.task(name)
    if supervisor is None:
        raise typer.Exit(supervise(_work_arguments(config, models, device), stop_on_signal()))

    from worker.working import run_worker

    run_worker(settings, models, attach(supervisor))


@app.command()
def demo() -> None:
    """Send a real chest film through the daemon and show what comes back."""
    from worker import logs
    from worker.demo import run_demo

    logs.configure()
    run_demo()


def _work_arguments(config: Path | None, models: Sequence[str] = (), device: str | None = None) -> list[str]:
    options = [("config", config), ("device", device), *(("model", model) for model in models)]
    return [f"--{name}={value}" for name, value in options if value]
