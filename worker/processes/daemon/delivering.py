"""The daemon's threads that empty the outbox."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from dicom_node.net import deadlines
from worker.db.coordination.topics import Topic
from worker.delivery.commitment import CommitmentAsker
from worker.delivery.retraction import retract_next
from worker.delivery.sender import Sender
from worker.intake.reloading.in_force import InForce
from worker.logs import describe
from worker.loops import FALLBACK_SECONDS, repeat, repeating
from worker.settings.destinations import Destination
from worker.storage.journal import Journal

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10


@contextmanager
def delivering(in_force: InForce, journal: Journal) -> Iterator[None]:
    """Send to every destination, and retract what was withdrawn, for the length of a `with` block."""
    senders = _Senders(in_force, journal)
    senders.follow_settings()
    wake_up = journal.database.wake_ups.on(Topic.RETRACTIONS)
    with (
        repeating("retraction", lambda: retract_next(journal, in_force.settings), FALLBACK_SECONDS, wake_up),
        closing(senders),
        in_force.on_reload(senders.follow_settings),
    ):
        yield


class _Senders:
    """A thread for each destination in force, and another for one that has `storage_commitment`."""

    def __init__(self, in_force: InForce, journal: Journal) -> None:
        self._in_force, self._journal = in_force, journal
        self._running: list[tuple[Sender, threading.Event]] = []
        self._threads: list[threading.Thread] = []

    def follow_settings(self) -> None:
        """Replace the senders whose settings have changed. The others go on undisturbed."""
        wanted = self._in_force.settings.active_destinations
        for sender, stop in self._running:
            if sender.destination not in wanted:
                sender.close()
                stop.set()
        self._running = [(sender, stop) for sender, stop in self._running if not stop.is_set()]
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        served = [sender.destination for sender, _ in self._running]
        for destination in wanted:
            if destination not in served:
                self._start(destination)

    def close(self) -> None:
        """Give the senders a short while, side by side, to send what is ready. Then cut them off."""
        for _, stop in self._running:
            stop.set()
        _join(self._threads, _DRAIN_SECONDS)
        for sender, _ in self._running:
            sender.close()
        deadlines.cut_off_all()
        _join(self._threads, 1)

    def _start(self, destination: Destination) -> None:
        settings, database, stop = self._in_force.settings, self._journal.database, threading.Event()
        title, claim_seconds = settings.listener.ae_title, 2 * settings.worker.lease_seconds
        sender = Sender(database, self._journal.folder, destination, title, claim_seconds)
        self._running.append((sender, stop))
        self._spawn(_deliver, sender, stop)
        if destination.storage_commitment:
            ask, wake_up = CommitmentAsker(database, destination, title).step, database.wake_ups.on(Topic.COMMITMENTS)
            self._spawn(repeat, f"commitment by {destination.name}", ask, stop, FALLBACK_SECONDS, wake_up)

    def _spawn(self, target: Callable[..., None], *arguments: object) -> None:
        self._threads.append(thread := threading.Thread(target=target, args=arguments, daemon=True))
        thread.start()


def _deliver(sender: Sender, stop: threading.Event) -> None:
    """Deliver until `stop`, and then what the worker finished last.

    What stays in the outbox goes after the next start.
    """
    name, wake_up = f"delivery to {sender.destination.name}", sender.database.wake_ups.on(Topic.OUTBOX)
    repeat(name, lambda: sender.deliver() or sender.pause, stop, FALLBACK_SECONDS, wake_up)
    try:
        while sender.deliver():
            pass
    except Exception as error:
        log.error("%s: %s", name, describe(error))


def _join(threads: Sequence[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
