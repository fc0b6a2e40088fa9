"""The command's part in a replay: it waits, and sees to it that someone is working."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from worker.db.database import Database
from worker.errors import ServiceError
from worker.intake.scheduler import requeue_lapsed
from worker.jobs.queue import heartbeats
from worker.loops import repeating
from worker.processes.supervisor import supervise
from worker.replay import records
from worker.settings import Settings

_POLL_SECONDS = 0.5


def follow(
    settings: Settings,
    database: Database,
    replay_id: int,
    work_arguments: Sequence[str],
    stop: threading.Event,
    show: Callable[[int, int], None],
) -> bool:
    """False if `stop` came first. Where a model has no live worker, one is started that takes no live job."""
    finished, helper = threading.Event(), Future[int]()
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(finished.set)
        stack.enter_context(repeating("leases", lambda: requeue_lapsed(database), _POLL_SECONDS))
        if settings.broker_url:
            from worker.processes.broker import Waker, celery_app

            waker = Waker(database, celery_app(settings))
            stack.enter_context(repeating("broker", lambda: None if helper.running() else waker.tick(), _POLL_SECONDS))
        while True:
            with database.read() as session:
                ended, total = records.progress(session, replay_id)
                unattended = records.waiting_models(session, replay_id).difference(heartbeats.attended(session))
            show(ended, total)
            if ended == total:
                return True
            if helper.done():
                raise ServiceError(f"no worker could be started: mend that, and go on with --resume {replay_id}")
            if unattended and not helper.running():
                helper = pool.submit(supervise, [*work_arguments, "--replays-only"], finished)
            if stop.wait(_POLL_SECONDS):
                return False
