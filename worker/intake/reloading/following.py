"""Following reloads. A request is a row in the database, so it reaches the processes on every machine.

Each process then reads its own settings file. The database never holds the settings, since they have passwords.
"""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from models.bundle.folders import find_bundle, is_folder
from models.errors import ModelError
from worker import actors
from worker.audit import chain, events
from worker.db.coordination import locks
from worker.db.coordination.topics import Topic
from worker.db.database import Database
from worker.db.tables import ReloadRequest, RunningProcess, now
from worker.delivery import destinations
from worker.errors import SettingsError, reraised
from worker.intake.reloading import processes, switches
from worker.intake.reloading.in_force import Configuration, InForce
from worker.intake.reloading.processes import Role
from worker.loops import FALLBACK_SECONDS, repeating
from worker.settings import Settings
from worker.settings.loading import reloaded

log = logging.getLogger(__name__)

_TURN = timedelta(seconds=0.25)
"""How often a process looks whether its turn has come, while a request waits for the listeners."""
_NEWEST = select(ReloadRequest).order_by(ReloadRequest.id.desc()).limit(1)


def checked(settings: Settings) -> Configuration:
    """The configuration that a reload would put in force. Raises SettingsError if it must be refused.

    The data folder's copy stands in for a bundle that was deleted, but not for one that is there and damaged.
    """
    configuration = Configuration.of(settings)
    with reraised(ModelError, SettingsError):
        for name in settings.named_bundles:
            if is_folder(name) and Path(name).exists():
                find_bundle(name)
    return configuration


def record_use(session: Session, configuration: Configuration, operator: str) -> None:
    """Record what a listener starts to use: its models' bundles, and its destinations."""
    switches.record(session, configuration, operator)
    destinations.register(session, configuration.settings.active_destinations)


@contextmanager
def following(in_force: InForce, database: Database, role: Role) -> Iterator[None]:
    """Keep `in_force` up to date with every reload, for the length of a `with` block."""
    follower = Follower(in_force, database, role)
    follower.step()
    try:
        with repeating("reloading", follower.step, FALLBACK_SECONDS, database.wake_ups.on(Topic.RELOADS)):
            yield
    finally:
        with suppress(OperationalError), database.write_unlocked() as session:
            session.execute(delete(RunningProcess).where(RunningProcess.name == follower.name))


class Follower:
    """Answers the reload requests for one process, and keeps its row in the list of processes."""

    def __init__(self, in_force: InForce, database: Database, role: Role) -> None:
        self._in_force, self._database, self._role = in_force, database, role
        self.name = _name(in_force.settings, role)
        with database.read() as session:
            newest = session.scalar(_NEWEST)
            listeners = {one.settings_sha256 for one in processes.running(session, Role.LISTENER)}
        # A console gets its settings from its listener, which may have reloaded while the console was starting.
        overtaken = role is Role.CONSOLE and listeners and in_force.configuration.sha256 not in listeners
        self._answered = newest.id if newest and not overtaken else 0
        self._refusal: str | None = None
        self._report_at = 0.0

    def step(self) -> timedelta:
        """Answer the newest request, if there is one, and give a sign of life when that is due.

        Returns the time until the next step is needed.
        """
        with self._database.read() as session:
            request = session.scalar(_NEWEST)
            due = request is not None and request.id > self._answered and self._has_turn(session, request)
        if request and due:
            self._refusal = self._reload(request.operator)
            self._answered, self._report_at = request.id, 0
        if time.monotonic() >= self._report_at:
            self._report()
            self._report_at = time.monotonic() + processes.LIFE.total_seconds() / 3
        if request and request.id > self._answered:
            return _TURN
        return timedelta(seconds=self._report_at - time.monotonic())

    def _has_turn(self, session: Session, request: ReloadRequest) -> bool:
        """The listeners go first. They copy new bundles into the data folder, where other machines find them."""
        listeners = processes.running(session, Role.LISTENER)
        return self._role is Role.LISTENER or all(one.answered >= request.id for one in listeners)

    def _reload(self, operator: str) -> str | None:
        """Put the file's settings in force. If they are refused, return why."""
        try:
            configuration = checked(reloaded(self._in_force.settings))
            configuration.keep()
        except (SettingsError, ModelError, OSError) as error:
            log.error("the %s keeps its old settings: %s", self._role, error)
            return str(error)
        if self._role is Role.LISTENER:
            with self._database.write() as session:
                chain.append(session, None, events.Reloaded(settings_sha256=configuration.sha256, operator=operator))
                record_use(session, configuration, operator)
        self._in_force.change(configuration)
        log.info("the %s has reloaded its settings, as %s asked", self._role, operator)
        return None

    def _report(self) -> None:
        configuration = self._in_force.configuration
        file = configuration.settings.file
        row = RunningProcess(
            name=self.name,
            role=self._role,
            answered=self._answered,
            refusal=self._refusal,
            settings_sha256=configuration.sha256,
            file_digests=file.digests if file else {},
            bundles=sorted(configuration.router.bundles),
        )
        with self._database.write_unlocked() as session:
            session.execute(delete(RunningProcess).where(RunningProcess.name == self.name))
            row.good_until = now() + processes.LIFE
            session.add(row)
            locks.delete_free(session, RunningProcess, ~processes.is_alive())


def _name(settings: Settings, role: Role) -> str:
    """A process that has a port is named by it. After a crash, its successor then takes its row."""
    ports = {Role.LISTENER: settings.listener.port, Role.CONSOLE: settings.console.port}
    if role in ports:
        return f"the {role} on {socket.gethostname()}:{ports[role]}"
    return f"the {role} {actors.process_name()}"
