"""The worker that needs no broker: it takes jobs straight from SQL."""

from collections.abc import Callable, Sequence

from worker.jobs.runner import Runner
from worker.loops import STOP_SECONDS, repeat, stop_on_signal, time_limit
from worker.settings import Settings


def work(
    settings: Settings, models: Sequence[str], bundles: Sequence[str], on_ready: Callable[[], None], live: bool = True
) -> None:
    stop = stop_on_signal(STOP_SECONDS)
    runner = Runner(settings, models, live, time_limit)
    runner.load(bundles)
    on_ready()
    repeat("worker", runner.run_next, stop)
