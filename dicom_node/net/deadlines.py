"""A limit on a whole exchange with a peer. A socket's timeout covers one call, so a trickle of bytes defeats it."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

ANSWER_SECONDS = 30
"""How long a peer may stay silent, or leave our bytes unread."""
_SLOWEST_BYTES_PER_SECOND = 100_000

_running: set[Callable[[], None]] = set()


def seconds_to_send(size: int) -> float:
    """The time for an object of so many bytes and its answer, on a slow link."""
    return ANSWER_SECONDS + size / _SLOWEST_BYTES_PER_SECOND


@contextmanager
def cut_off_after(seconds: float, find_link: Callable[[], socket.socket | None]) -> Iterator[None]:
    """Shut the socket down if the `with` block lasts longer. That wakes every thread that waits on it."""

    def cut_off() -> None:
        if link := find_link():
            with suppress(OSError):
                socket.socket.shutdown(link, socket.SHUT_RDWR)  # The TLS socket's own method is not thread-safe.

    timer = threading.Timer(seconds, cut_off)
    timer.daemon = True
    _running.add(cut_off)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        _running.discard(cut_off)


def cut_off_all() -> None:
    """End every exchange now, for a process that is stopping."""
    for cut_off in _running.copy():
        cut_off()
