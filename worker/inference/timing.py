"""The time that each stage of a job takes. Each thread keeps its own count."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_seconds: ContextVar[dict[str, float]] = ContextVar("seconds")


def start(**known: float) -> None:
    """Begin the count for the job that this thread is starting, with any times that are known already."""
    _seconds.set(defaultdict(float, known))


@contextmanager
def timed(stage: str) -> Iterator[None]:
    """Add the time of a `with` block to a stage."""
    began = time.perf_counter()
    try:
        yield
    finally:
        _seconds.get(defaultdict(float))[stage] += time.perf_counter() - began


def so_far() -> dict[str, float]:
    """The seconds of each stage of this thread's job."""
    return {stage: round(seconds, 4) for stage, seconds in _seconds.get({}).items()}
