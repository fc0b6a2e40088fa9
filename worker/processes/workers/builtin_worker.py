"""The built-in worker, which needs no broker: it takes jobs straight from the database."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from worker.db.coordination.topics import Topic
from worker.jobs.runner import FEED_SECONDS
from worker.loops import FALLBACK_SECONDS, STOP_SECONDS, repeat, stop_on_signal, time_limit
from worker.processes.workers.assembly import make_runner, preload
from worker.settings import Settings


def work(
    settings: Settings, models: Sequence[str], bundles: Sequence[str], on_ready: Callable[[], None], live: bool = True
) -> None:
    """Load the bundles, and then run jobs until SIGTERM."""
    stop = stop_on_signal(STOP_SECONDS)
    runner = replace(make_runner(settings, models, live, time_limit, FEED_SECONDS), stop=stop)
    preload(runner, bundles)
    on_ready()
    repeat("worker", runner.step, stop, FALLBACK_SECONDS, runner.database.wake_ups.on(Topic.JOBS))
