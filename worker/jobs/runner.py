"""The worker's main step: claim a batch of jobs and run it. Celery's task and the built-in worker both call it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from models.bundle import registry
from models.inference import threads
from worker.db.coordination.topics import Topic
from worker.db.database import Database
from worker.db.states import JobStatus
from worker.db.tables import Job, Rerun, Work, now
from worker.inference.model_cache import ModelCache
from worker.jobs.queue import leases, outages
from worker.loops import FALLBACK_SECONDS, repeating, until_it_works
from worker.settings.sections import WorkerSettings

TimeLimit = Callable[[float], AbstractContextManager[object]]
FEED_SECONDS = 5
"""A worker's `feed_seconds`. Its threads idle at the end of a batch, but a batch must end for the worker to stop."""
_BEATEN_SECONDS = 0.02
"""The pause after another transaction had all the work that was ready, since it may hold those rows for a while."""


@dataclass(frozen=True)
class Runner:
    """Takes work from the queue: live jobs first, and the reruns of a replay only while there is no live job."""

    settings: WorkerSettings
    database: Database
    cache: ModelCache
    pool: Executor
    jobs_at_once: int
    """The threads of `pool`."""
    attempt_job: Callable[[Job], None]
    attempt_rerun: Callable[[Rerun], None]
    live_models: Sequence[str]
    replay_models: Sequence[str]
    time_limit: TimeLimit = nullcontext
    """Holds a batch to so many seconds."""
    feed_seconds: float = 0
    """For so long after a batch of short jobs has begun, more join it as threads come free. Then it ends."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Once it is set, no more jobs join a batch."""

    def step(self) -> bool | timedelta | None:
        """`run_next`, as a loop's step. If there was no work, returns the time until some that waits is due."""
        began = now()
        if self.run_next():
            return True
        with self.database.read() as session:
            return leases.until_next_due(session, JobStatus.QUEUED, began, self.live_models, self.replay_models)

    def run_next(self) -> bool:
        """Claim a batch of the most urgent work, and run all of it. Returns False if there was none.

        Raises DeviceError once the device has failed. The batch has then been put back, and no more is claimed.
        """
        self.cache.check()
        with self.database.read() as session:
            live = leases.most_urgent(session, Job, self.live_models)
            past = None if live else leases.most_urgent(session, Rerun, self.replay_models)
        if live:
            self._run_batch(self._claim(Job, live), self.attempt_job)
        elif past:
            self._run_batch(self._claim(Rerun, past), self.attempt_rerun)
        self.cache.check()
        return bool(live or past)

    @property
    def _batch_size(self) -> int:
        """How much short work is held at most. Some of it waits for a thread, so that no thread waits for a claim."""
        return max(self.settings.batch_size * threads.COUNT, self.jobs_at_once)

    def _claim(self, table: type[leases.W], model: str, beside: Work | None = None) -> list[leases.W]:
        size = 1 if registry.task(model).slow else self._batch_size
        with self.database.write_studies() as session:
            return leases.claim(session, table, model, size, self.settings.lease_seconds, beside, threads.COUNT)

    def _run_batch(
        self, batch: Sequence[leases.W], attempt: Callable[[leases.W], None], beside: Work | None = None
    ) -> None:
        if not batch:
            time.sleep(_BEATEN_SECONDS)
            return
        first = batch[0]
        feeds = self.feed_seconds > 0 and leases.may_be_joined(first)
        limit = self.settings.time_limit(str(first.model)) + (self.feed_seconds if feeds else 0)
        with self.time_limit(limit), ExitStack() as stack:
            pool = stack.enter_context(threads.beside()) if leases.is_long(first) else self.pool
            running = stack.enter_context(self._running(pool))
            running.start(batch, attempt)
            if feeds:
                self._feed(first, running, beside)
            # A second attempt runs alone. If the worker dies again, this job is then known to be the cause.
            elif leases.is_long(first) and first.attempts == 1:
                self._run_beside(first, running)

    @contextmanager
    def _running(self, pool: Executor) -> Iterator["_Batch"]:
        """A batch whose leases are renewed. Leaving waits for all of it, and raises the first error that it had."""
        batch, seconds = _Batch(self.database, pool), self.settings.lease_seconds / 4
        with repeating("lease", lambda: self._renew(batch.unfinished()), seconds, wait_first=True):
            try:
                yield batch
            finally:
                wait(batch.attempts)
        for attempt in batch.attempts:
            attempt.result()

    def _run_beside(self, long_work: Work, running: "_Batch") -> None:
        """Run short jobs while a slide, a recording or a large study is read, so that films need not wait for it."""
        for _ in running.changes():
            while running.unfinished() and (model := self._most_urgent(long_work)):
                self._run_batch(self._claim(Job, model, long_work), self.attempt_job, long_work)

    def _feed(self, first: Work, running: "_Batch", beside: Work | None) -> None:
        """Claim more short jobs as threads come free, until the most urgent job is one that cannot join them."""
        end, newest = time.monotonic() + self.feed_seconds, first
        for _ in running.changes():
            while (held := len(running.unfinished())) < min(self.jobs_at_once + 1, self._batch_size):
                if self.stop.is_set() or time.monotonic() > end:
                    return
                if (model := self._most_urgent(beside)) is None:
                    break
                with self.database.write_studies() as session:
                    count, seconds = self._batch_size - held, self.settings.lease_seconds
                    more = leases.claim_more(session, model, count, seconds, newest, beside)
                if not more:
                    return
                running.start(more, self.attempt_job)
                newest = more[0]

    def _most_urgent(self, beside: Work | None) -> str | None:
        self.cache.check()
        with self.database.read() as session:
            return leases.most_urgent(session, Job, self.live_models, beside)

    def _renew(self, batch: Sequence[Work]) -> None:
        if batch:
            with self.database.write_unlocked() as session:
                leases.renew(session, batch, self.settings.lease_seconds)


class _Batch:
    """The work that a worker has claimed, and the attempts at it in a pool of threads."""

    def __init__(self, database: Database, pool: Executor) -> None:
        self._database, self._pool = database, pool
        self.attempts: dict[Future[None], Work] = {}
        self._woken = threading.Event()

    def start(self, batch: Sequence[leases.W], attempt: Callable[[leases.W], None]) -> None:
        """Hand claimed work to the pool."""
        for work in batch:
            future = self._pool.submit(copy_context().run, self._attempt, attempt, work, self._database.failures)
            self.attempts[future] = work
            future.add_done_callback(lambda _: self._woken.set())

    def unfinished(self) -> list[Work]:
        """The work that runs, or waits for a thread. Any thread may ask."""
        return [work for future, work in self.attempts.copy().items() if not future.done()]

    def changes(self) -> Iterator[None]:
        """Yield at once, and then whenever an attempt ends or there may be new jobs, until all attempts have ended."""
        with self._database.wake_ups.on(Topic.JOBS) as self._woken:
            while self.unfinished():
                yield
                if self.unfinished():
                    self._woken.wait(FALLBACK_SECONDS)
                self._woken.clear()

    def _attempt(self, attempt: Callable[[leases.W], None], work: leases.W, failures_before: int) -> None:
        try:
            attempt(work)
        finally:
            if self._database.failures > failures_before:
                until_it_works("putting work back", partial(self._settle, work))

    def _settle(self, work: Work) -> None:
        with self._database.write() as session:
            outages.settle(session, work)
