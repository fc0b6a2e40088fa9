"""The one function that does jobs. The Celery task and the built-in worker both call `Runner.run_next`."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext

from models.bundle import registry
from models.inference import threads
from worker.db.database import Database
from worker.db.tables import Job, Rerun, Work
from worker.inference.model_cache import ModelCache
from worker.jobs.execute import Executor
from worker.jobs.queue import leases
from worker.loops import TICK_SECONDS, repeating
from worker.replay.execute import Rerunner
from worker.settings import Settings
from worker.storage.journal import Journal

Limit = Callable[[float], AbstractContextManager[object]]


class Runner:
    def __init__(
        self, settings: Settings, models: Sequence[str], live: bool = True, limit: Limit = nullcontext
    ) -> None:
        """It takes replays only while it has no live job to take. `limit` holds a batch to so many seconds."""
        self._settings, self._models, self._live, self._limit = settings.worker, models, models if live else (), limit
        self._database, self._cache = Database(settings), ModelCache(settings)
        self._attempt = Executor(Journal(self._database, settings.data_folder), self._cache, settings.worker).attempt
        self._replay = Rerunner(self._database, self._cache).attempt

    def load(self, bundles: Iterable[str]) -> None:
        """Load these now. Any other is loaded when a job names it."""
        for digest in bundles:
            self._cache.preload(digest, self._settings.precision)

    def run_next(self) -> bool:
        """Claim a batch of the most urgent work and see each to its end. False if there was none.

        Raises DeviceError once the device has failed. The batch has then been put back, and no more is claimed.
        """
        self._cache.check()
        with self._database.read() as session:
            live = leases.most_urgent(session, Job, self._live)
            past = None if live else leases.most_urgent(session, Rerun, self._models)
        if live:
            self._see_through(self._claim(Job, live), self._attempt)
        elif past:
            self._see_through(self._claim(Rerun, past), self._replay)
        self._cache.check()
        return bool(live or past)

    def _claim(self, table: type[leases.W], model: str, beside: Work | None = None) -> list[leases.W]:
        size = 1 if registry.task(model).slow else self._settings.batch_size * threads.COUNT
        with self._database.write() as session:
            return leases.claim(session, table, model, size, self._settings.lease_seconds, beside)

    def _see_through(self, batch: Sequence[leases.W], attempt: Callable[[leases.W], None]) -> None:
        if not batch or not (model := batch[0].model):
            return
        renewing = repeating("lease", lambda: self._renew(batch), self._settings.lease_seconds / 4, wait_first=True)
        with self._limit(self._settings.time_limit(model)), renewing:
            if not leases.is_long(batch[0]):
                list(threads.in_order(attempt, batch))
                return
            with ThreadPoolExecutor(1) as own:
                slow = own.submit(attempt, batch[0])
                # A second attempt stays alone, so that a death can be laid at its door.
                while batch[0].attempts == 1 and not slow.done():
                    if not self._run_beside(batch[0]):
                        wait([slow], TICK_SECONDS)
                slow.result()

    def _run_beside(self, slow: Work) -> bool:
        """A film does not wait for a slide, a recording or a study of many films."""
        self._cache.check()
        quick = [model for model in self._live if not registry.task(model).slow]
        with self._database.read() as session:
            model = leases.most_urgent(session, Job, quick, slow)
        if model:
            self._see_through(self._claim(Job, model, slow), self._attempt)
        return model is not None

    def _renew(self, batch: Sequence[Work]) -> None:
        with self._database.write() as session:
            leases.renew(session, batch, self._settings.lease_seconds)
