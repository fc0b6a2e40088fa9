"""The console's process."""

from collections.abc import Iterator
from contextlib import contextmanager

from worker.db.database import Database
from worker.intake.reloading.in_force import InForce


@contextmanager
def serving_console(in_force: InForce, database: Database) -> Iterator[None]:
    """Run the console for the length of a `with` block."""
    yield
