"""The daemon: everything but the models, in one process. It has the listener, the scheduler and the senders."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial

from dicom_node.net.storage_scp import Listener, ListenerConfig
from worker import VERSION, actors
from worker.audit import chain, events
from worker.db.coordination.topics import Topic
from worker.db.database import Database
from worker.delivery.commitment import CommitmentAnswers
from worker.errors import UnavailableError
from worker.intake.ingest import Intake
from worker.intake.reloading.following import following, record_use
from worker.intake.reloading.in_force import Configuration, InForce
from worker.intake.reloading.processes import Role
from worker.intake.scheduler import Scheduler
from worker.loops import FALLBACK_SECONDS, TICK_SECONDS, repeating
from worker.monitoring.http.endpoints import watching
from worker.processes.clock import follow_clock
from worker.processes.daemon.console import serving_console
from worker.processes.daemon.delivering import delivering
from worker.processes.daemon.upkeep import keeping_up
from worker.processes.workers.lapsed import watching_leases
from worker.routing.router import missing_bundles
from worker.settings import Settings
from worker.storage.journal import Journal
from worker.storage.local import DataFolder
from worker.storage.opening import prepare_database

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10
_EXPIRY_SECONDS = 600


@contextmanager
def running(in_force: InForce) -> Iterator[Callable[[], None]]:
    """Receive, schedule and deliver for the length of a `with` block, and then finish what is under way.

    Gives the function that stops receiving, for a caller that has more to wait for before it leaves.
    """
    settings = in_force.settings  # For the keys that only a restart changes.
    folder = DataFolder.of(settings)
    folder.create()
    database = prepare_database(settings)
    in_force.configuration.keep()
    for route, cause in missing_bundles(settings.routes_in_force, settings.models).items():
        log.error("the route %r goes on with the data folder's copy of its bundle: %s", route, cause)
    journal, wake_ups = Journal(database, folder), database.wake_ups
    on_leave = partial(wake_ups.wake, Topic.STUDIES)
    intake = Intake(journal, in_force, timedelta(seconds=settings.listener.quiet_seconds))
    titles = settings.called_titles
    config = _listener_config(settings, titles)

    def follow_titles() -> None:
        titles[:] = in_force.settings.called_titles

    with folder.incoming() as incoming, ExitStack() as loops, ExitStack() as receiving:
        try:
            listener = Listener(config, incoming, intake.keep, CommitmentAnswers(database), on_leave)
        except OSError as error:
            raise UnavailableError(f"cannot listen on {config.host}:{config.port}: {error.strerror}") from error
        receiving.callback(listener.drain, _DRAIN_SECONDS)
        listening = loops.enter_context(watching(in_force, database))
        receiving.callback(listening.clear)
        _record_start(database, in_force.configuration)
        scheduler = Scheduler(journal, in_force, timedelta(days=settings.unrouted_days), listener.arriving)
        # Every object wakes the scheduler. Without a rest, a series of small ones would pay for a tick each.
        arrivals, rest = wake_ups.on(Topic.STUDIES), min(TICK_SECONDS, settings.listener.quiet_seconds / 10)
        loops.enter_context(repeating("scheduler", scheduler.tick, FALLBACK_SECONDS, arrivals, rest_seconds=rest))
        loops.enter_context(watching_leases(database, settings.worker.lease_seconds))
        loops.enter_context(repeating("clock", lambda: follow_clock(database, settings), FALLBACK_SECONDS))
        loops.enter_context(repeating("expiry", scheduler.expire, _EXPIRY_SECONDS))
        loops.enter_context(delivering(in_force, journal))
        loops.enter_context(keeping_up(in_force, journal))
        loops.enter_context(serving_console(in_force, database))
        if settings.broker_url:
            from worker.processes.broker import Waker, celery_app  # Celery's memory is spent only where it is used.

            waker = Waker(database, celery_app(settings))
            loops.enter_context(repeating("broker", waker.tick, FALLBACK_SECONDS, wake_ups.on(Topic.JOBS)))
        loops.enter_context(in_force.on_reload(follow_titles))
        loops.enter_context(following(in_force, database, Role.LISTENER))
        log.info("listening on %s:%d as %s, data in %s", config.host, config.port, config.called_titles[0], folder.root)
        gc.freeze()  # pynetdicom collects all garbage every few seconds. Going through our modules would stall a study.
        yield receiving.close


def _record_start(database: Database, configuration: Configuration) -> None:
    with database.write() as session:
        chain.append(session, None, events.Started(version=VERSION, settings_sha256=configuration.sha256))
        record_use(session, configuration, actors.logged_in().name)


def _listener_config(settings: Settings, called_titles: list[str]) -> ListenerConfig:
    listener = settings.listener
    return ListenerConfig(
        host=listener.host,
        port=listener.port,
        called_titles=called_titles,
        calling_titles=listener.allowed_callers,
        max_associations=listener.max_associations,
        idle_seconds=listener.idle_seconds,
        max_object_bytes=listener.max_object_bytes,
        reserve_bytes=listener.reserve_bytes,
        networks=listener.allowed_addresses,
        tls=listener.tls.server() if listener.tls else None,
    )
