"""Wake-ups: a commit wakes the loops that wait for its news, in this process and in all others.

A wake-up says only that there may be work. The work itself is in the database, and every loop also looks for it at
long intervals. So a wake-up that is lost causes only a delay.
"""

import atexit
import logging
import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Protocol

from sqlalchemy import Connection

from worker.db.coordination.topics import Topic
from worker.logs import describe

log = logging.getLogger(__name__)

EVERYTHING = "".join(Topic)
_RETRY_SECONDS = 2


class Carrier(Protocol):
    """What takes wake-ups from one process to the others. A wake-up is the letters of its topics."""

    def before_commit(self, connection: Connection, letters: str) -> None:
        """Send a wake-up, if this carrier sends it as a part of the transaction."""

    def after_commit(self, letters: str) -> None:
        """Send a wake-up, if this carrier sends it after the transaction. It raises nothing."""

    def receive(self, closing: socket.socket) -> Iterator[str]:
        """Yield the wake-ups of other processes until `closing` can be read. The first is for all that was missed."""


class WakeUps:
    """The loops of this process that wait for news. From the first one on, a thread listens to the other processes."""

    def __init__(self, carrier: Carrier) -> None:
        self.carrier = carrier
        self._waiting: dict[threading.Event, Collection[Topic]] = {}
        self._starting = threading.Lock()
        self._listening: tuple[threading.Thread, socket.socket] | None = None

    @contextmanager
    def on(self, *topics: Topic) -> Iterator[threading.Event]:
        """An event that news on these topics sets, for the length of a `with` block. Clear it before you look."""
        self._waiting[woken := threading.Event()] = topics
        self._listen()
        try:
            yield woken
        finally:
            del self._waiting[woken]

    def wake(self, letters: str) -> None:
        """Wake this process's loops that wait for one of these topics."""
        for woken, topics in self._waiting.copy().items():
            if any(topic in letters for topic in topics):
                woken.set()

    def close(self) -> None:
        """Stop listening to the other processes."""
        with self._starting:
            listening, self._listening = self._listening, None
        if listening:
            thread, link = listening
            link.close()
            thread.join(1)
            atexit.unregister(self.close)

    def _listen(self) -> None:
        with self._starting:
            if self._listening is None:
                ours, theirs = socket.socketpair()
                thread = threading.Thread(target=self._relay, args=[theirs], name="wake-ups", daemon=True)
                self._listening = thread, ours
                thread.start()
                atexit.register(self.close)

    def _relay(self, closing: socket.socket) -> None:
        trouble = None
        closing.settimeout(_RETRY_SECONDS)
        with closing:
            while True:
                try:
                    for letters in self.carrier.receive(closing):
                        trouble = None
                        self.wake(letters)
                    return
                except Exception as error:  # The database or the disk may come back.
                    previous, trouble = trouble, describe(error)
                    if trouble != previous:
                        log.warning("other processes cannot wake this one, so work starts late: %s", trouble)
                try:
                    closing.recv(1)
                    return
                except TimeoutError:
                    self.wake(EVERYTHING)
