"""Putting a worker's parts together. Importing this loads torch."""

import gc
from collections.abc import Iterable, Sequence
from contextlib import nullcontext

from models.inference import threads
from worker.db.database import Database
from worker.inference.model_cache import ModelCache
from worker.jobs.execute import Executor
from worker.jobs.runner import Runner, TimeLimit
from worker.replay.execute import RerunExecutor
from worker.settings import Settings
from worker.storage.journal import Journal
from worker.storage.local import DataFolder


def make_runner(
    settings: Settings,
    models: Sequence[str],
    live: bool = True,
    time_limit: TimeLimit = nullcontext,
    feed_seconds: float = 0,
) -> Runner:
    """A runner for these models. Unless it is `live`, it takes only the reruns of replays."""
    journal, cache = Journal(Database(settings), DataFolder.of(settings)), ModelCache(settings)
    return Runner(
        settings=settings.worker,
        database=journal.database,
        cache=cache,
        pool=threads.pool(cache.jobs_at_once),
        jobs_at_once=cache.jobs_at_once,
        attempt_job=Executor(journal, cache, settings.worker).attempt,
        attempt_rerun=RerunExecutor(journal.database, journal.folder, cache).attempt,
        live_models=models if live else (),
        replay_models=models,
        time_limit=time_limit,
        feed_seconds=feed_seconds,
    )


def preload(runner: Runner, bundles: Iterable[str]) -> None:
    """Load these bundles now, by digest. Any other is loaded when a job names it."""
    list(threads.in_order(lambda digest: runner.cache.preload(digest, runner.settings.precision), bundles))
    gc.freeze()  # Otherwise each full collection goes through all of torch, and stalls every job meanwhile.
