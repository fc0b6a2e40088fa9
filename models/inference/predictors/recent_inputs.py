"""The latest films as a network was given them, so that a film's draft need not decode it again.

They are found by their own digest, so a draft cannot get the film of another study.
"""

import threading

from cachetools import FIFOCache

from models.inference.runtime.engines.interface import Values

_films: FIFOCache[str, Values] = FIFOCache(2**27, getsizeof=lambda film: film.nbytes)
"""128 MiB, which is over 200 films."""
_lock = threading.Lock()


def remember(digest: str, prepared: Values) -> None:
    """Keep a prepared film. The oldest makes room."""
    with _lock:
        _films[digest] = prepared


def take(digest: str) -> Values | None:
    """Return the prepared film with this digest and forget it, or return None if this process does not have it."""
    with _lock:
        return _films.pop(digest, None)
