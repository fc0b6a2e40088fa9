"""The console's process."""

from collections.abc import Iterator
from contextlib import contextmanager

from worker.settings import Settings


@contextmanager
def serving_console(settings: Settings) -> Iterator[None]:
    """Run the console for the length of a `with` block."""
    yield
