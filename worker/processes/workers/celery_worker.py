"""The Celery worker. Its child processes are spawned, since neither torch's threads nor CUDA survive a fork."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from celery import current_app, shared_task, signals

from worker import actors, logs
from worker.errors import DeviceError
from worker.loops import time_limit
from worker.processes import broker
from worker.settings import Settings

if TYPE_CHECKING:
    from worker.jobs.runner import Runner

log = logging.getLogger(__name__)

_LOADED = signal.SIGUSR2
"""The signal by which a child says that its models are loaded. Celery's own "ready" does not wait for that."""


def work(settings: Settings, models: Sequence[str], bundles: Sequence[str], on_ready: Callable[[], None]) -> None:
    """Run a Celery worker for these models until SIGTERM.

    `on_ready` is called once it is connected and has loaded them.
    """
    broker.check(settings)
    if settings.worker.device.startswith("cuda"):
        from models.inference.runtime.devices import choose_device

        # A missing GPU is reported here, once. A child could only log it, again and again.
        choose_device(settings.worker.device)
    app = broker.celery_app(settings)
    app.conf.update(
        include=[__name__],
        wetread=(settings, models, bundles),
        wetread_pid=os.getpid(),
        worker_pool_start_method="spawn",
        worker_proc_alive_timeout=300,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        # This concerns only tasks that are acknowledged late, which ours are not. Celery warns if it is not set.
        worker_cancel_long_running_tasks_on_connection_loss=True,
    )
    _announce_when_loaded(on_ready)
    app.Worker(
        hostname=f"wetread-{actors.process_name()}",
        queues=broker.queues_for(models),
        concurrency=1,
        pool_cls="prefork",
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _announce_when_loaded(on_ready: Callable[[], None]) -> None:
    connected, loaded = threading.Event(), threading.Event()

    def announce() -> None:
        connected.wait()
        loaded.wait()
        on_ready()

    signals.worker_ready.connect(lambda **_: connected.set(), weak=False)
    signal.signal(_LOADED, lambda *_: loaded.set())
    threading.Thread(target=announce, name="ready", daemon=True).start()


def _tell_worker(number: signal.Signals) -> None:
    """Send a signal from a child to its worker. After SIGTERM the worker ends, and its supervisor starts another."""
    if (parent := os.getppid()) == current_app.conf.wetread_pid:
        os.kill(parent, number)


@cache
def _runner() -> "Runner":
    from worker.jobs.runner import FEED_SECONDS  # Only the children load models.
    from worker.processes.workers.assembly import make_runner

    settings, models, _ = current_app.conf.wetread
    return make_runner(settings, models, time_limit=time_limit, feed_seconds=FEED_SECONDS)


def _read() -> None:
    try:
        _runner().run_next()
    except Exception as error:
        # Celery would log the error's text, which may quote a header. The leases bring the jobs back.
        log.error("worker: %s", logs.describe(error))
        if isinstance(error, DeviceError):
            _tell_worker(signal.SIGTERM)


def _start_child(**_signal: object) -> None:
    settings, _, bundles = current_app.conf.wetread
    logs.configure(settings.log_level, settings.log_format)
    try:
        from worker.processes.workers.assembly import preload

        preload(_runner(), bundles)
    except Exception as error:
        log.error("worker: %s", logs.describe(error))
        _tell_worker(signal.SIGTERM)
    else:
        _tell_worker(_LOADED)


def _leave_logging_alone(**_: object) -> None:
    """Do nothing. Celery configures logging itself unless its signal has a receiver."""


shared_task(name=broker.TASK)(_read)
signals.setup_logging.connect(_leave_logging_alone)
signals.worker_process_init.connect(_start_child)
