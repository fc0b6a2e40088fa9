"""The daemon: everything but the models, in one process. It has the listener, the scheduler and the senders."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from dicom_node.net.storage_scp import Listener, ListenerConfig
from worker import VERSION
from worker.audit import chain, events, hashing
from worker.db.database import Database
from worker.delivery import destinations
from worker.errors import UnavailableError
from worker.intake.ingest import Intake
from worker.intake.scheduler import Scheduler
from worker.loops import repeating
from worker.monitoring.http.endpoints import watching
from worker.processes.clock import follow_clock
from worker.processes.daemon.console import serving_console
from worker.processes.daemon.delivering import delivering
from worker.processes.daemon.upkeep import keeping_up
from worker.processes.workers.lapsed import requeue_lapsed
from worker.routing.router import Router, missing_bundles
from worker.settings import Settings
from worker.storage import atomic
from worker.storage.journal import Journal
from worker.storage.local import DataFolder
from worker.storage.opening import prepare_database

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10
_EXPIRY_SECONDS = 600
_CLOCK_SECONDS = 2


@contextmanager
def running(settings: Settings) -> Iterator[Callable[[], None]]:
    """Receive, schedule and deliver for the length of a `with` block, and then finish what is under way.

    Gives the function that stops receiving, for a caller that has more to wait for before it leaves.
    """
    folder = DataFolder.of(settings)
    router = Router(settings.routes, settings.wanted_objects, folder.routed_bundle)
    folder.create()
    database = prepare_database(settings)
    for bundle in router.bundles.values():
        folder.keep_bundle(bundle)
    for model in {route.model for route in settings.routes}:
        folder.keep_routed_bundle(model)
    for route, cause in missing_bundles(settings.routes).items():
        log.error("the route %r goes on with the data folder's copy of its bundle: %s", route, cause)
    journal = Journal(database, folder)
    intake = Intake(journal, router, timedelta(seconds=settings.listener.quiet_seconds))
    config = _listener_config(settings)

    with folder.incoming() as incoming, ExitStack() as loops, ExitStack() as receiving:
        try:
            listener = Listener(config, incoming, intake.keep)
        except OSError as error:
            raise UnavailableError(f"cannot listen on {config.host}:{config.port}: {error.strerror}") from error
        receiving.callback(listener.drain, _DRAIN_SECONDS)
        listening = loops.enter_context(watching(settings, database, router.models))
        receiving.callback(listening.clear)
        unrouted_life = timedelta(days=settings.unrouted_days)
        settings_sha256 = _record_start(database, folder, settings)
        scheduler = Scheduler(journal, settings_sha256, unrouted_life, listener.arriving, settings.wanted_objects)
        loops.enter_context(repeating("scheduler", scheduler.tick))
        loops.enter_context(repeating("leases", lambda: requeue_lapsed(database)))
        loops.enter_context(repeating("clock", lambda: follow_clock(database, settings), _CLOCK_SECONDS))
        loops.enter_context(repeating("expiry", scheduler.expire, _EXPIRY_SECONDS))
        loops.enter_context(delivering(settings, journal))
        loops.enter_context(keeping_up(settings, journal, router))
        loops.enter_context(serving_console(settings))
        if settings.broker_url:
            from worker.processes.broker import Waker, celery_app  # Celery's memory is spent only where it is used.

            loops.enter_context(repeating("broker", Waker(database, celery_app(settings)).tick))
        log.info("listening on %s:%d as %s, data in %s", config.host, config.port, config.called_titles[0], folder.root)
        yield receiving.close


def _record_start(database: Database, folder: DataFolder, settings: Settings) -> str:
    """Store the settings, record the start in the audit chain, and return the settings' digest."""
    public = settings.model_dump(mode="json")  # The URLs, which hold passwords, come out masked.
    digest = hashing.digest(public)
    atomic.write(folder.settings(digest), hashing.canonical(public).encode())
    with database.write() as session:
        chain.append(session, None, events.Started(version=VERSION, settings_sha256=digest))
        destinations.register(session, settings.addresses)
    return digest


def _listener_config(settings: Settings) -> ListenerConfig:
    listener = settings.listener
    return ListenerConfig(
        host=listener.host,
        port=listener.port,
        called_titles=[listener.ae_title, *(title for route in settings.routes for title in route.called_ae)],
        calling_titles=listener.allowed_callers,
        max_associations=listener.max_associations,
        idle_seconds=listener.idle_seconds,
        max_object_bytes=listener.max_object_mb << 20,
        reserve_bytes=listener.reserve_bytes,
        networks=listener.allowed_addresses,
        tls=listener.tls.server() if listener.tls else None,
    )
