"""The console's process. It is apart from the listener, so that nothing a browser asks for can keep a study out."""

import logging
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta

from sqlalchemy import delete
from sqlalchemy.exc import SQLAlchemyError

from worker import actors
from worker.db.database import Database
from worker.db.tables import ConsoleFault, now
from worker.intake.reloading.in_force import InForce
from worker.loops import repeating
from worker.processes.supervisor import start_child

log = logging.getLogger(__name__)

_CHECK_SECONDS, _RESTART_SECONDS, _MAX_RESTART_SECONDS, _STOP_SECONDS = 0.5, 1, 30, 8
_SHOWN_FOR = timedelta(minutes=10)
"""How long `status` tells of a console that died, though another has taken its place."""


@contextmanager
def serving_console(in_force: InForce, database: Database) -> Iterator[None]:
    """Run the console for the length of a `with` block, and again whenever it dies. It never stops the daemon."""
    with ExitStack() as stack:
        if in_force.settings.console.enabled:
            keeper = stack.enter_context(closing(ConsoleKeeper(in_force, database)))
            stack.enter_context(repeating("console", keeper.tick, _CHECK_SECONDS))
        yield


class ConsoleKeeper:
    """Starts the console's process, and records for `status` why it is not running."""

    def __init__(self, in_force: InForce, database: Database) -> None:
        self._in_force, self._database = in_force, database
        self._settings = in_force.settings.console
        self._child: subprocess.Popen[bytes] | None = None
        self._link: socket.socket | None = None
        self._port_fault: str | None = None
        self._started = self._next_start = 0.0
        self._pause = _RESTART_SECONDS

    def tick(self) -> None:
        """Notice that the console has died, or start it once that is due."""
        if self._child is None:
            if time.monotonic() >= self._next_start:
                self._start()
        elif (status := self._child.poll()) is not None:
            self._end_child()
            if time.monotonic() - self._started > _MAX_RESTART_SECONDS:
                self._pause = _RESTART_SECONDS
            self._wait_longer()
            text = f"the console ended with status {status} at {time.strftime('%H:%M')}, and is started again"
            log.error("%s", text)
            self._record(text, _SHOWN_FOR)

    def close(self) -> None:
        """End the console. A fault of a daemon that has stopped is no longer shown."""
        self._end_child()
        if self._next_start:  # Only after a fault.
            with suppress(SQLAlchemyError):  # Then the row runs out by itself.
                self._record(None)

    def _start(self) -> None:
        host, port = self._settings.host, self._settings.port
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listening = socket.create_server((host, port), family=family)
        except OSError as error:
            self._wait_longer()
            cause = (error.strerror or "").partition(" (")[0]
            text = f"the console cannot listen on {host}:{port}: {cause}. Studies are still received by C-STORE"
            if text != self._port_fault:
                log.warning("%s", text)
            self._port_fault = text
            self._record(text, timedelta(seconds=3 * _MAX_RESTART_SECONDS))
            return
        self._link, theirs = socket.socketpair()  # The console ends when our end closes, even if we are killed.
        with listening, theirs:
            sockets = {"listening": listening.fileno(), "supervisor": theirs.fileno()}
            command = ["console", *(f"--{name}={number}" for name, number in sockets.items())]
            self._child = start_child(command, self._in_force.settings, list(sockets.values()))
        self._started = time.monotonic()
        log.info("the console is at %s", self._settings.url)
        if self._port_fault:
            self._port_fault = None
            self._record(None)

    def _wait_longer(self) -> None:
        self._next_start = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _MAX_RESTART_SECONDS)

    def _end_child(self) -> None:
        if self._child:
            self._child.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_STOP_SECONDS)
            self._child.kill()
        if self._link:
            self._link.close()
        self._child = self._link = None

    def _record(self, text: str | None, shown_for: timedelta = timedelta(0)) -> None:
        daemon = actors.process_name()
        with self._database.write() as session:
            session.execute(delete(ConsoleFault).where((ConsoleFault.daemon == daemon) | (ConsoleFault.until < now())))
            if text:
                session.add(ConsoleFault(daemon=daemon, text=text, until=now() + shown_for))
