"""Loops that repeat a step until they are told to stop, and that outlive the step's errors."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta

from worker.errors import DeviceError
from worker.logs import describe

log = logging.getLogger(__name__)

WakeUp = AbstractContextManager[threading.Event]
"""Gives an event that is set whenever there may be work for a loop."""

TICK_SECONDS = 0.1
FALLBACK_SECONDS = 10
"""How often a loop that gets wake-ups looks for work anyway. A wake-up that is lost delays work by at most this."""
STOP_SECONDS = 60
"""SIGTERM ends the daemon within this time, whatever it is waiting for."""
_AFTER_ERROR_SECONDS = 2
_LAST_STEP_SECONDS = 5
_SHORTEST_SECONDS = 0.002


def repeat(
    name: str,
    step: Callable[[], object],
    stop: threading.Event,
    seconds: float = TICK_SECONDS,
    wake_up: WakeUp | None = None,
    rest_seconds: float = 0,
) -> None:
    """Call `step` every `seconds`, and at each `wake_up`. A lasting error is logged once.

    A step that returns True is called again at once. One that returns a timedelta is called again after that time, if
    that is sooner. Wake-ups in the `rest_seconds` after a step count as one, at the end of that rest.
    """
    trouble = None
    with wake_up or nullcontext(stop) as woken:
        if wake_up:
            threading.Thread(target=_pass_on, args=(stop, woken), name=f"{name}: stop", daemon=True).start()
        while not stop.is_set():
            try:
                outcome = step()
            except DeviceError:
                raise  # Only a new process can mend that.
            except Exception as error:  # The database, broker or disk may come back.
                previous, trouble = trouble, describe(error)
                if trouble != previous:
                    log.error("%s: %s", name, trouble)
                stop.wait(_AFTER_ERROR_SECONDS if wake_up else min(max(seconds, _AFTER_ERROR_SECONDS), 60))
                continue
            if trouble:
                log.info("%s: working again", name)
            trouble = None
            pause = _pause_after(outcome, seconds)
            stop.wait(rest := min(rest_seconds, pause))
            if woken.wait(pause - rest) and wake_up:
                woken.clear()


def _pass_on(stop: threading.Event, woken: threading.Event) -> None:
    stop.wait()
    woken.set()


def _pause_after(outcome: object, seconds: float) -> float:
    if isinstance(outcome, timedelta):
        return min(max(outcome.total_seconds(), _SHORTEST_SECONDS), seconds)
    return 0 if outcome is True else seconds


@contextmanager
def repeating(
    name: str,
    step: Callable[[], object],
    seconds: float = TICK_SECONDS,
    wake_up: WakeUp | None = None,
    wait_first: bool = False,
    rest_seconds: float = 0,
) -> Iterator[None]:
    """Run `repeat` in a thread for the length of a `with` block.

    Leaving waits a short while for the step in progress.
    """
    stop = threading.Event()

    def loop() -> None:
        if wait_first:
            stop.wait(seconds)
        repeat(name, step, stop, seconds, wake_up, rest_seconds)

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_LAST_STEP_SECONDS)


def until_it_works(name: str, step: Callable[[], object]) -> None:
    """Call `step` in a thread of its own, again after each error, for as long as the process lives."""
    done = threading.Event()

    def once() -> None:
        step()
        done.set()

    threading.Thread(target=repeat, args=(name, once, done), name=name, daemon=True).start()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """End the process if a `with` block takes longer than this. An outer limit stands still meanwhile.

    It uses SIGALRM's default action, which works even inside a decoder.
    """
    outer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *outer)


def stop_on_signal(within: float | None = None) -> threading.Event:
    """An event that SIGTERM and Ctrl-C set. If the process is still there `within` seconds later, it is ended."""
    stop = threading.Event()

    def begin_to_stop() -> None:
        stop.set()
        if within is not None:
            time.sleep(within - 1)
            log.error(
                "not stopped after %.0f seconds: ending at once. Unfinished work goes on at the next start", within
            )
            os._exit(1)

    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, since the interrupted one may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=begin_to_stop, daemon=True).start())
    return stop
