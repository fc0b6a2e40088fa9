"""The daemon's threads that look after the data folder."""

from collections.abc import Iterator
from contextlib import contextmanager

from worker.loops import repeating
from worker.routing.router import Router
from worker.settings import Settings
from worker.storage.journal import Journal

_SWEEP_SECONDS = 5


@contextmanager
def keeping_up(settings: Settings, journal: Journal, router: Router) -> Iterator[None]:
    """Delete the files that were discarded, for the length of a `with` block."""
    with repeating("sweeping", journal.sweep, _SWEEP_SECONDS):
        yield
