"""Loops that repeat a step until they are told to stop, and that outlive the step's errors."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from worker.errors import DeviceError
from worker.logs import describe

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
STOP_SECONDS = 60
"""SIGTERM ends the daemon within this time, whatever it is waiting for."""
_AFTER_ERROR_SECONDS = 2
_LAST_STEP_SECONDS = 5


def repeat(name: str, step: Callable[[], object], stop: threading.Event, seconds: float = TICK_SECONDS) -> None:
    """Call `step` every `seconds`, and again at once when it returns True. A lasting error is logged once."""
    trouble = None
    while not stop.is_set():
        try:
            pause = 0 if step() is True else seconds
        except DeviceError:
            raise  # Only a new process can mend that.
        except Exception as error:  # The database, broker or disk may come back.
            pause = min(max(seconds, _AFTER_ERROR_SECONDS), 60)
            previous, trouble = trouble, describe(error)
            if trouble != previous:
                log.error("%s: %s", name, trouble)
        else:
            if trouble:
                log.info("%s: working again", name)
            trouble = None
        stop.wait(pause)


@contextmanager
def repeating(
    name: str, step: Callable[[], object], seconds: float = TICK_SECONDS, wait_first: bool = False
) -> Iterator[None]:
    """Run `repeat` in a thread for the length of a `with` block.

    Leaving waits a short while for the step in progress.
    """
    stop = threading.Event()

    def loop() -> None:
        if wait_first:
            stop.wait(seconds)
        repeat(name, step, stop, seconds)

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_LAST_STEP_SECONDS)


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
