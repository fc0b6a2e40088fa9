"""The daemon's threads that look after the data folder, and that catch up with the archives."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from worker.admin.retention import SCHEDULE, RetentionService
from worker.db.database import Database
from worker.intake.catch_up.rounds import CatchUp
from worker.intake.reloading.in_force import InForce
from worker.loops import FALLBACK_SECONDS, repeating
from worker.monitoring import disk
from worker.settings.destinations import Destination
from worker.storage.journal import PAUSE_SECONDS, Journal

_SWEEP_SECONDS = 5
_RETENTION_SECONDS = 10
_SAMPLE_SECONDS = 600


@contextmanager
def keeping_up(in_force: InForce, journal: Journal) -> Iterator[None]:
    """Remove what is old or was discarded, watch the disk and catch up, for the length of a `with` block."""
    settings = in_force.settings  # Only a restart changes the keys of retention and of the disk.
    retention = RetentionService(settings, journal.database, SCHEDULE)

    def remove_old() -> bool:
        if more := retention.remove_old():
            time.sleep(PAUSE_SECONDS)
        return more

    with (
        repeating("sweeping", journal.sweep, _SWEEP_SECONDS),
        repeating("retention", remove_old, _RETENTION_SECONDS),
        repeating("disk", lambda: disk.take_sample(journal.database, settings), _SAMPLE_SECONDS),
        _catching_up(in_force, journal.database),
    ):
        yield


@contextmanager
def _catching_up(in_force: InForce, database: Database) -> Iterator[None]:
    """Run a thread for each destination that has `catch_up`. They begin anew if a reload changes those."""
    running: list[Destination] = []

    def follow_settings() -> None:
        wanted = [destination for destination in in_force.settings.destinations if destination.catch_up]
        if wanted != running:
            threads.close()
            for destination in wanted:
                step = CatchUp(in_force, database, destination).paced_step
                threads.enter_context(repeating(f"catch-up with {destination.name}", step, FALLBACK_SECONDS))
            running[:] = wanted

    reloaded = threading.Event()  # Ending a thread takes too long for the reload itself.
    with (
        ExitStack() as threads,
        in_force.on_reload(reloaded.set),
        repeating("catch-up", follow_settings, FALLBACK_SECONDS, nullcontext(reloaded)),
    ):
        yield
