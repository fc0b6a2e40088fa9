"""Wake-ups between the processes that share an SQLite database. Each has a named pipe in a folder beside that file."""

import errno
import os
import selectors
import socket
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from sqlalchemy import Connection

from worker.db.coordination.wakeups import EVERYTHING

FOLDER = "wake-ups"


class NamedPipes:
    """The carrier of wake-ups for SQLite."""

    def __init__(self, database_file: Path) -> None:
        self._folder, self._own = database_file.parent / FOLDER, uuid.uuid4().hex

    def before_commit(self, connection: Connection, letters: str) -> None:
        """Do nothing: a process that is woken now would not see the news yet."""

    def after_commit(self, letters: str) -> None:
        """Write to the pipe of every other process. A pipe that is full holds wake-ups enough."""
        with suppress(OSError):
            for pipe in self._folder.iterdir():
                if pipe.name != self._own and not pipe.name.startswith("."):
                    with suppress(OSError):
                        _write(pipe, letters)

    def receive(self, closing: socket.socket) -> Iterator[str]:
        """Read from this process's pipe. It gets its name only once it is open, or it would pass for a dead one."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        hidden, pipe = self._folder / f".{self._own}", self._folder / self._own
        with ExitStack() as stack:
            os.mkfifo(hidden, 0o600)
            stack.callback(hidden.unlink, missing_ok=True)
            # Opened for writing too, so that it does not end when another writer closes it.
            stream = stack.enter_context(hidden.open("r+b", buffering=0))
            hidden.rename(pipe)
            stack.callback(pipe.unlink, missing_ok=True)
            selector = stack.enter_context(selectors.DefaultSelector())
            for source in (stream, closing):
                selector.register(source, selectors.EVENT_READ)
            yield EVERYTHING
            while all(key.fileobj is stream for key, _ in selector.select()):
                yield stream.read(4096).decode()


def _write(pipe: Path, letters: str) -> None:
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Nobody reads it: its process has died.
            pipe.unlink()
        raise
    try:
        os.write(descriptor, letters.encode())
    finally:
        os.close(descriptor)
