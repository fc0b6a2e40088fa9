"""`wetread work`: a supervisor that follows reloads, with one worker process under it."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext

from models.bundle.registry import TASKS
from worker.errors import InvalidRequestError
from worker.intake.reloading.following import following
from worker.intake.reloading.in_force import InForce
from worker.intake.reloading.processes import Role
from worker.monitoring.http.server import ready_while, serving
from worker.processes.supervisor import supervise
from worker.settings import Settings
from worker.storage.local import DataFolder
from worker.storage.opening import prepare_database


def run_supervised(
    settings: Settings, models: Sequence[str], arguments: Sequence[str], health_port: int | None, stop: threading.Event
) -> int:
    """Keep a worker alive until `stop`, and return the exit status. With no `models`, it takes all.

    A job names its bundle, so the worker itself needs no reload. The next one must start with the present settings.
    """
    in_force, ready = InForce(settings), threading.Event()
    known = dict.fromkeys([*TASKS, *sorted(in_force.router.models)])
    if unknown := [name for name in models if name not in known]:
        raise InvalidRequestError(f"there is no model {unknown[0]!r}; the models are: {', '.join(known)}")
    pages = {"/readyz": lambda: ready_while(ready)}
    with serving(settings.monitor.host, health_port, pages) if health_port else nullcontext():
        DataFolder.of(settings).create()
        with following(in_force, prepare_database(settings), Role.WORKER):
            return supervise(arguments, stop, ready=ready, in_force=in_force)
