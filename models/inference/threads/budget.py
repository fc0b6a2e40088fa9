"""The budget of pixels in flight, which bounds a worker's memory however many threads it has."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class PixelBudget:
    """A number of pixel values that threads borrow while they hold decoded pictures."""

    def __init__(self, values: int) -> None:
        self._total = self._free = values
        self._returned = threading.Condition()
        self._turn = threading.Lock()
        """Held by the thread that is next, so that small pictures cannot keep a large one waiting for ever."""

    @contextmanager
    def holding(self, values: int) -> Iterator[None]:
        """Wait until so many values are free, and hold them for a `with` block. More than the total takes it all."""
        values = min(values, self._total)
        with self._turn, self._returned:
            self._returned.wait_for(lambda: self._free >= values)
            self._free -= values
        try:
            yield
        finally:
            with self._returned:
                self._free += values
                self._returned.notify()


IN_FLIGHT = PixelBudget(2**27)
"""The budget of this process: 32 films of 2048 x 2048 pixels, which is about 1.2 GB at the worst moment."""
