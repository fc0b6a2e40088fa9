"""The preflight checks of `wetread check`: each thing that the daemon will need is tried."""

import errno
import shutil
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from dicom_node.errors import PeerError
from dicom_node.net.peers import Peer
from dicom_node.net.storage_scu import echo
from models.bundle import registry
from models.bundle.folders import Bundle
from worker.db.database import Database
from worker.delivery.destinations import never_flagged
from worker.delivery.transports import probe
from worker.errors import UnavailableError
from worker.intake.reloading.in_force import Configuration
from worker.logs import describe
from worker.routing.router import Router, missing_bundles
from worker.settings import Settings
from worker.settings.destinations import Destination
from worker.settings.sections import ListenerSettings
from worker.storage import atomic, pairing
from worker.storage.local import DataFolder
from worker.storage.opening import open_database, prepare_database


@dataclass(frozen=True)
class CheckResult:
    """How one check ended. The fields are the keys of `wetread check --json`."""

    check: str
    ok: bool
    detail: str
    warning: bool = False
    """The settings work, but perhaps not as the site means them to."""


def run_checks(settings: Settings, check_broker: Callable[[Settings], str]) -> Iterator[CheckResult]:
    """Run every check in turn. One failure does not hide the next."""
    for name, run in checks(settings, check_broker):
        try:
            yield CheckResult(name, True, run())
        except ModuleNotFoundError:
            raise  # The command names the extra that is missing.
        except Exception as error:
            yield CheckResult(name, False, describe(error))
    for name, detail in _warnings(Configuration.of(settings).router, settings):
        yield CheckResult(name, True, detail, warning=True)


def checks(settings: Settings, check_broker: Callable[[Settings], str]) -> Iterator[tuple[str, Callable[[], str]]]:
    """Each check's name, and a function that says what it found or raises."""
    router, routes = Configuration.of(settings).router, settings.routes_in_force
    yield "settings", lambda: f"{len(routes)} routes, results to {', '.join(settings.wanted_objects)}"
    yield "data folder", partial(_data_folder, settings)
    yield "database", partial(_database, settings)
    yield "broker", lambda: check_broker(settings) if settings.broker_url else "none set: the built-in worker is used"
    for route, cause in missing_bundles(routes, settings.models).items():
        yield f"route {route}", partial(_fail, cause)
    for bundle in router.bundles.values():
        yield f"model {bundle.manifest.name}", partial(try_bundle, settings, bundle)
    yield "listener", partial(_listener, settings.listener)
    for destination in settings.active_destinations:
        yield f"destination {destination.name}", partial(_destination, destination, settings.listener, router)


def _warnings(router: Router, settings: Settings) -> Iterator[tuple[str, str]]:
    """The name and the text of each warning: a model that reads nothing, or a trial that can show nothing."""
    for model in dict.fromkeys([*registry.TASKS, *settings.models]):
        if model not in router.live_models:
            mend = "set default_routes = true" if model in registry.TASKS else f'write a route with model = "{model}"'
            yield f"routes for {model}", f"no route gives images to {model}. To use it, {mend}"
        for bundle in router.trials.get(model, ()):
            if bundle.digest in router.live:
                yield f"trials of {model}", f"{bundle.manifest.name} is live already: remove it from trials"


def _data_folder(settings: Settings) -> str:
    folder = DataFolder.of(settings)
    folder.create()
    free_mb = shutil.disk_usage(settings.data_dir).free >> 20
    if free_mb <= settings.listener.reserve_mb:
        raise UnavailableError(
            f"{free_mb} MB are free, no more than listener.reserve_mb: every object would be refused"
        )
    with folder.incoming():  # That also shows whether the volume can lock files.
        folder.try_writing()
        atomic.try_writing(settings.data_dir)
    return f"{settings.data_dir} is writable, {free_mb >> 10} GB free"


def _database(settings: Settings) -> str:
    """Check the database. A new one is created. An older one is reported, and left for the daemon to upgrade."""
    new = Database(settings).revision() is None
    database = prepare_database(settings) if new else open_database(settings)
    with database.write() as session:
        pairing.require_match(session, DataFolder.of(settings), str(database))
    return f"{database}, which was created just now" if new else str(database)


def _fail(cause: str) -> str:
    raise UnavailableError(cause)


def try_bundle(settings: Settings, bundle: Bundle) -> str:
    """Load a bundle as a worker would. Raises ModelError if it cannot be served."""
    from models.inference.runtime.devices import choose_device
    from models.inference.runtime.loading import load

    backbone = DataFolder.of(settings).keep_backbone(bundle.manifest.backbone)
    return f"gives its known answer on {load(bundle, backbone, choose_device(settings.worker.device)).device_name}"


def _listener(listener: ListenerSettings) -> str:
    """Check that the listener's port is free, or that wetread itself has it."""
    address = f"{listener.host}:{listener.port}"
    try:
        family = socket.getaddrinfo(listener.host, None)[0][0]
        socket.create_server((listener.host, listener.port), family=family).close()
    except OSError as error:
        if listener.tls and error.errno == errno.EADDRINUSE:
            return f"{address} is in use, as it is while wetread runs"
        try:
            echo(Peer(listener.ae_title, listener.host, listener.port), next(iter(listener.allowed_callers), "CHECK"))
        except PeerError:
            raise UnavailableError(f"cannot listen on {address}: {error.strerror}") from error
        return f"{listener.ae_title} is running on {address}"
    return f"{address} is free"


def _destination(destination: Destination, listener: ListenerSettings, router: Router) -> str:
    """Try the destination. It also fails if none of the findings that it waits for can be flagged."""
    silent = never_flagged(destination, router)
    warning = f"the live models never flag {' or '.join(silent)}, which when_flagged names"
    if silent and len(silent) == len(destination.when_flagged or ()):
        raise UnavailableError(warning)
    found, callers = probe(destination, listener.ae_title), listener.allowed_callers
    if destination.storage_commitment and callers and destination.ae_title not in callers:
        found += ", but it is not in listener.allowed_callers, so it cannot call back with its answer"
    return f"{found}, but {warning}" if silent else found
