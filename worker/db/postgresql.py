"""Connections to PostgreSQL that never wait for ever, and that work through PgBouncer."""

import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import URL, Engine, create_engine, event

Answer = TypeVar("Answer")

_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3, "tcp_user_timeout": 25_000}
_CONNECT_SECONDS = 5
_GRACE_SECONDS = 2
"""Added to our deadline, so that the server's own lock timeout comes first. That error keeps the connection."""


class TimedConnection(psycopg.Connection[Any]):
    """A connection that closes when an answer is overdue.

    Keepalives notice only a dead network. A frozen server or proxy goes on acknowledging packets.
    """

    answer_seconds: float = 60

    def wait(self, gen: PQGen[Answer], *args: Any, **kwargs: Any) -> Answer:
        """Wait for the server as psycopg does, but for no longer than `answer_seconds`."""
        return super().wait(self._in_time(gen), *args, **kwargs)

    def _in_time(self, steps: PQGen[Answer]) -> PQGen[Answer]:
        """psycopg's steps with a deadline. It resumes them several times a second, even on a silent socket."""
        deadline = time.monotonic() + self.answer_seconds
        try:
            awaited = next(steps)
            while (ready := (yield awaited)) or time.monotonic() < deadline:
                awaited = steps.send(ready)
        except StopIteration as end:
            answer: Answer = end.value
            return answer
        self.pgconn.finish()
        raise psycopg.OperationalError(f"no answer within {self.answer_seconds:.0f} seconds")


def postgresql_engine(url: URL, wait_seconds: float) -> Engine:
    """The engine for a PostgreSQL URL. The URL's own options win over our defaults."""
    defaults = _KEEPALIVES | {"connect_timeout": _CONNECT_SECONDS}
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        pool_timeout=wait_seconds,
        # A writer must see what was committed while it waited for the lock, whatever the server's default is.
        isolation_level="READ COMMITTED",
        # PgBouncer may give each transaction another server connection, which lacks the prepared statements.
        connect_args={"prepare_threshold": None} | {key: defaults[key] for key in defaults if key not in url.query},
    )

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, args: Any, kwargs: Any) -> TimedConnection:
        connection = TimedConnection.connect(*args, **kwargs)
        connection.answer_seconds = wait_seconds + _GRACE_SECONDS
        return connection

    return engine
