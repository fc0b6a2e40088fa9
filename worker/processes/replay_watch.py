"""Waiting for a replay to end, and making sure that a worker is running it. No daemon has to be up."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from worker.db.database import Database
from worker.errors import UnavailableError
from worker.jobs.queue import heartbeats
from worker.loops import repeating
from worker.processes.supervisor import supervise
from worker.processes.workers.lapsed import watching_leases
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
    """Wait until a replay has ended, calling `show` with its progress. Returns False if `stop` came first.

    If a model has no live worker, one is started that takes no live job.
    """
    finished, own_worker = threading.Event(), Future[int]()
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(finished.set)
        stack.enter_context(watching_leases(database, settings.worker.lease_seconds))
        if settings.broker_url:
            from worker.processes.broker import Waker, celery_app

            waker = Waker(database, celery_app(settings))

            def wake() -> None:
                if not own_worker.running():
                    waker.tick()

            stack.enter_context(repeating("broker", wake, _POLL_SECONDS))
        while True:
            with database.read() as session:
                ended, total = records.progress(session, replay_id)
                unattended = records.waiting_models(session, replay_id).difference(heartbeats.attended(session))
            show(ended, total)
            if ended == total:
                return True
            if own_worker.done():
                raise UnavailableError(f"no worker could be started: mend that, and go on with --resume {replay_id}")
            if unattended and not own_worker.running():
                own_worker = pool.submit(supervise, [*work_arguments, "--replays-only"], finished)
            if stop.wait(_POLL_SECONDS):
                return False
