"""Time limits on a whole exchange with a peer.

A socket's timeout covers only one call, so a peer that sends a byte now and then would never reach it.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

ANSWER_SECONDS = 30
"""How long a peer may stay silent, or leave our bytes unread."""
_SLOWEST_BYTES_PER_SECOND = 100_000

_running: set[Callable[[], None]] = set()
"""For each exchange in progress, the function that ends it."""


def seconds_to_send(size: int) -> float:
    """The time allowed for sending an object of `size` bytes over a slow link, and for its answer."""
    return ANSWER_SECONDS + size / _SLOWEST_BYTES_PER_SECOND


def cut_off(link: socket.socket) -> None:
    """Shut a socket down, from any thread. That wakes every thread that waits on it."""
    with suppress(OSError):
        socket.socket.shutdown(link, socket.SHUT_RDWR)  # The TLS socket's own method is not thread-safe.


@contextmanager
def cut_off_after(seconds: float, find_link: Callable[[], socket.socket | None]) -> Iterator[None]:
    """Cut a socket off if the `with` block lasts longer than `seconds`. It need not be open at the block's start."""

    def end_exchange() -> None:
        if link := find_link():
            cut_off(link)

    timer = threading.Timer(seconds, end_exchange)
    timer.daemon = True
    _running.add(end_exchange)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        _running.discard(end_exchange)


def cut_off_all() -> None:
    """End every exchange now, for a process that is stopping."""
    for end_exchange in _running.copy():
        end_exchange()
