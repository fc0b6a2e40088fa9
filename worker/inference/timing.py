"""Where a job's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_seconds: ContextVar[dict[str, float]] = ContextVar("seconds")


def start(**known: float) -> None:
    """For the job that this thread is beginning."""
    _seconds.set(defaultdict(float, known))


@contextmanager
def timed(stage: str) -> Iterator[None]:
    began = time.perf_counter()
    try:
        yield
    finally:
        _seconds.get(defaultdict(float))[stage] += time.perf_counter() - began


def so_far() -> dict[str, float]:
    return {stage: round(seconds, 4) for stage, seconds in _seconds.get({}).items()}
