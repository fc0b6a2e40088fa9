"""The command's part in a replay: it waits, and sees to it that someone is working."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from worker.errors import ServiceError
from worker.ledger import heartbeats, replays
from worker.ledger.database import Ledger
from worker.loops import repeating
from worker.scheduler import requeue_lapsed
from worker.settings import Settings
from worker.supervisor import supervise

_POLL_SECONDS = 0.5


def follow(
    settings: Settings,
    ledger: Ledger,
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
        stack.enter_context(repeating("leases", lambda: requeue_lapsed(ledger), _POLL_SECONDS))
        if settings.broker_url:
            from worker.broker import Waker, celery_app

            waker = Waker(ledger, celery_app(settings))
            stack.enter_context(repeating("broker", lambda: None if helper.running() else waker.tick(), _POLL_SECONDS))
        while True:
            with ledger.read() as session:
                ended, total = replays.progress(session, replay_id)
                unattended = replays.waiting_models(session, replay_id).difference(heartbeats.attended(session))
            show(ended, total)
            if ended == total:
                return True
            if helper.done():
                raise ServiceError(f"no worker could be started: mend that, and go on with --resume {replay_id}")
            if unattended and not helper.running():
                helper = pool.submit(supervise, [*work_arguments, "--replays-only"], finished)
            if stop.wait(_POLL_SECONDS):
                return False
