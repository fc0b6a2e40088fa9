"""The Celery worker. Its children are spawned, since neither torch's threads nor CUDA survive a fork."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from celery import current_app, shared_task, signals

from models.registry import TASKS
from worker import broker, identity, logs
from worker.settings import Settings

if TYPE_CHECKING:
    from worker.runner import Runner

log = logging.getLogger(__name__)


def work(settings: Settings, models: Sequence[str], bundles: Sequence[str], on_ready: Callable[[], None]) -> None:
    broker.check(settings)
    if settings.worker.device.startswith("cuda"):
        from models.reader import choose_device  # A child could only log this, again and again.

        choose_device(settings.worker.device)
    app = broker.celery_app(settings)
    app.conf.update(
        include=[__name__],
        wetread=(settings, models, bundles),
        task_annotations={broker.task_name(one): {"time_limit": settings.worker.time_limit(one)} for one in models},
        worker_pool_start_method="spawn",
        worker_proc_alive_timeout=300,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
    )
    signals.worker_ready.connect(lambda **_: on_ready(), weak=False)
    app.Worker(
        hostname=f"wetread-{identity.process()}",
        queues=[broker.queue_name(model) for model in models],
        concurrency=1,
        pool_cls="prefork",
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


@cache
def _runner() -> "Runner":
    from worker.runner import Runner  # Only the children load models.

    return Runner(*current_app.conf.wetread[:2])


def _read(model: str) -> None:
    try:
        _runner().run(model)
    except Exception as error:  # Celery would log the text. The leases bring the jobs back.
        log.error("worker: %s", logs.describe(error))


def _start_child(**_signal: object) -> None:
    settings, _, bundles = current_app.conf.wetread
    logs.configure(settings.log_level)
    try:
        _runner().load(bundles)
    except Exception as error:  # Each job tries again, and waits with this cause.
        log.error("worker: %s", logs.describe(error))


def _leave_logging_alone(**_: object) -> None:
    """Celery configures logging unless this signal has a receiver."""


for name in TASKS:
    shared_task(name=broker.task_name(name))(_read)
signals.setup_logging.connect(_leave_logging_alone)
signals.worker_process_init.connect(_start_child)
