"""The worker's main step: claim a batch of jobs and run it. Celery's task and the built-in worker both call it."""

from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from models.bundle import registry
from models.inference import threads
from worker.db.database import Database
from worker.db.tables import Job, Rerun, Work
from worker.inference.model_cache import ModelCache
from worker.jobs.queue import leases
from worker.loops import TICK_SECONDS, repeating
from worker.settings.sections import WorkerSettings

TimeLimit = Callable[[float], AbstractContextManager[object]]


@dataclass(frozen=True)
class Runner:
    """Takes work from the queue: live jobs first, and the reruns of a replay only while there is no live job."""

    settings: WorkerSettings
    database: Database
    cache: ModelCache
    attempt_job: Callable[[Job], None]
    attempt_rerun: Callable[[Rerun], None]
    live_models: Sequence[str]
    replay_models: Sequence[str]
    time_limit: TimeLimit = nullcontext
    """Holds a batch to so many seconds."""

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

    def _claim(self, table: type[leases.W], model: str, beside: Work | None = None) -> list[leases.W]:
        size = 1 if registry.task(model).slow else self.settings.batch_size * threads.COUNT
        with self.database.write() as session:
            return leases.claim(session, table, model, size, self.settings.lease_seconds, beside, threads.COUNT)

    def _run_batch(self, batch: Sequence[leases.W], attempt: Callable[[leases.W], None]) -> None:
        if not batch:
            return
        first = batch[0]
        renewing = repeating("lease", lambda: self._renew(batch), self.settings.lease_seconds / 4, wait_first=True)
        with self.time_limit(self.settings.time_limit(str(first.model))), renewing:
            if leases.is_long(first):
                self._run_long(first, attempt)
            else:
                list(threads.in_order(attempt, batch))

    def _run_long(self, work: leases.W, attempt: Callable[[leases.W], None]) -> None:
        """Run a slide, a recording or a large study in a thread of its own, so that films need not wait for it."""
        with threads.beside() as pool:
            running = pool.submit(attempt, work)
            # A second attempt runs alone. If the worker dies again, this job is then known to be the cause.
            while work.attempts == 1 and not running.done():
                if not self._run_beside(work):
                    wait([running], TICK_SECONDS)
            running.result()

    def _run_beside(self, long_work: Work) -> bool:
        self.cache.check()
        with self.database.read() as session:
            model = leases.most_urgent(session, Job, self.live_models, long_work)
        if model:
            self._run_batch(self._claim(Job, model, long_work), self.attempt_job)
        return model is not None

    def _renew(self, batch: Sequence[Work]) -> None:
        with self.database.write() as session:
            leases.renew(session, batch, self.settings.lease_seconds)
