"""The worker that needs no broker: it takes jobs straight from SQL."""

import signal
from collections.abc import Callable, Sequence

from worker.loops import repeat, stop_on_signal
from worker.runner import Runner
from worker.settings import Settings


def work(
    settings: Settings, models: Sequence[str], bundles: Sequence[str], on_ready: Callable[[], None], live: bool = True
) -> None:
    stop = stop_on_signal()
    runner = Runner(settings, models if live else ())
    runner.load(bundles)

    def run(model: str) -> bool:
        # SIGALRM's default action ends the process even inside a decoder. The supervisor starts another.
        signal.setitimer(signal.ITIMER_REAL, settings.worker.time_limit(model))
        try:
            return runner.run(model)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    on_ready()
    repeat("worker", lambda: sum(map(run, models)) > 0, stop)
