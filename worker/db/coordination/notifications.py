"""Wake-ups between the processes that share a PostgreSQL database, by its LISTEN and NOTIFY."""

import selectors
import socket
import uuid
from collections.abc import Iterator
from typing import Any

import psycopg
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import OperationalError

from worker.db.coordination.wakeups import EVERYTHING

_CHANNEL = "wetread"
_CHECK_SECONDS = 30
"""A connection that has been silent for so long is tested. If it is dead, another is opened."""
_POOLED_SECONDS = 2
"""How often a process behind PgBouncer looks for news."""
_NEWEST = "SELECT (SELECT max(id) FROM audit_events), (SELECT max(id) FROM reloads)"


class Notifications:
    """The carrier of wake-ups for PostgreSQL."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._own = engine, uuid.uuid4().hex

    def before_commit(self, connection: Connection, letters: str) -> None:
        """Notify. The server passes that on only if the transaction commits."""
        connection.exec_driver_sql(f"NOTIFY {_CHANNEL}, '{self._own} {letters}'")

    def after_commit(self, letters: str) -> None:
        """Do nothing: the commit has sent it."""

    def receive(self, closing: socket.socket) -> Iterator[str]:
        """Listen on a connection of our own.

        PgBouncer gives its clients a process ID that is not the server's. Behind it, a notification could go to any
        client or to none, so we watch the audit chain grow instead.
        """
        try:
            pooled = self._engine.raw_connection()
            connection = pooled.driver_connection
            assert isinstance(connection, psycopg.Connection)
            pooled.detach()
            with connection, selectors.DefaultSelector() as selector:
                connection.autocommit = True
                selector.register(closing, selectors.EVENT_READ)
                if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
                    yield from self._listen(connection, selector, closing)
                else:
                    yield from _watch_the_chain(connection, selector)
        except psycopg.OperationalError as error:  # As SQLAlchemy would raise it, so that the log gives its cause.
            raise OperationalError(None, None, error) from error

    def _listen(
        self, connection: psycopg.Connection[Any], selector: selectors.BaseSelector, closing: socket.socket
    ) -> Iterator[str]:
        connection.execute(f"LISTEN {_CHANNEL}")
        selector.register(connection, selectors.EVENT_READ)
        yield EVERYTHING
        while True:
            for notification in list(connection.notifies(timeout=0)):
                sender, _, letters = notification.payload.partition(" ")
                if sender != self._own:
                    yield letters
            ready = [key.fileobj for key, _ in selector.select(_CHECK_SECONDS)]
            if closing in ready:
                return
            if not ready:
                connection.execute("SELECT 1")


def _watch_the_chain(connection: psycopg.Connection[Any], closing: selectors.BaseSelector) -> Iterator[str]:
    seen = None
    while True:
        if (newest := connection.execute(_NEWEST).fetchone()) != seen:
            seen = newest
            yield EVERYTHING
        if closing.select(_POOLED_SECONDS):
            return
