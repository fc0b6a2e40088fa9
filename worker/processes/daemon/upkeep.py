"""The daemon's threads that look after the data folder."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from worker.admin.retention import SCHEDULE, RetentionService
from worker.loops import repeating
from worker.monitoring import disk
from worker.routing.router import Router
from worker.settings import Settings
from worker.storage.journal import PAUSE_SECONDS, Journal

_SWEEP_SECONDS = 5
_RETENTION_SECONDS = 10
_SAMPLE_SECONDS = 600


@contextmanager
def keeping_up(settings: Settings, journal: Journal, router: Router) -> Iterator[None]:
    """Remove what is old or was discarded, and watch the disk, for the length of a `with` block."""
    retention = RetentionService(settings, journal.database, SCHEDULE)

    def remove_old() -> bool:
        if more := retention.remove_old():
            time.sleep(PAUSE_SECONDS)
        return more

    with (
        repeating("sweeping", journal.sweep, _SWEEP_SECONDS),
        repeating("retention", remove_old, _RETENTION_SECONDS),
        repeating("disk", lambda: disk.take_sample(journal.database, settings), _SAMPLE_SECONDS),
    ):
        yield
