"""The daemon's threads that empty the outbox."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dicom_node.net import deadlines
from worker.delivery.retraction import retract_next
from worker.delivery.sender import Sender
from worker.logs import describe
from worker.loops import repeat, repeating
from worker.settings import Settings
from worker.storage.journal import Journal

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10
_RETRACTION_SECONDS = 1


@contextmanager
def delivering(settings: Settings, journal: Journal) -> Iterator[None]:
    """Send to every destination, and retract what was withdrawn, for the length of a `with` block."""
    title, claim_seconds = settings.listener.ae_title, 2 * settings.worker.lease_seconds
    senders = [
        Sender(journal.database, journal.folder, one, title, claim_seconds) for one in settings.active_destinations
    ]
    with repeating("retraction", lambda: retract_next(journal, settings), _RETRACTION_SECONDS), _sending(senders):
        yield


@contextmanager
def _sending(senders: Sequence[Sender]) -> Iterator[None]:
    """Run a thread for each sender. At the end they have a short while, side by side, to send what is ready."""
    stop = threading.Event()
    threads = [threading.Thread(target=_deliver, args=[sender, stop], daemon=True) for sender in senders]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        _join(threads, _DRAIN_SECONDS)
        for sender in senders:
            sender.close()
        deadlines.cut_off_all()
        _join(threads, 1)


def _deliver(sender: Sender, stop: threading.Event) -> None:
    """Deliver until `stop`, and then what the worker finished last.

    What stays in the outbox goes after the next start.
    """
    name = f"delivery to {sender.destination.name}"
    repeat(name, sender.deliver, stop)
    try:
        while sender.deliver():
            pass
    except Exception as error:
        log.error("%s: %s", name, describe(error))


def _join(threads: Sequence[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
