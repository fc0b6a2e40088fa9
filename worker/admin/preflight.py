"""`wetread check`: try each thing that the daemon will need."""

import errno
import shutil
import socket
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from dicom_node.errors import PeerError
from dicom_node.net.peers import Peer
from dicom_node.net.storage_scu import echo
from models.bundle.folders import Bundle
from worker.db.database import Database
from worker.delivery.transports import peer_of, web_peer_of
from worker.errors import ServiceError
from worker.processes import broker
from worker.routing.router import Router, missing_bundles
from worker.settings import Settings
from worker.settings.sections import Destination, ListenerSettings
from worker.storage import atomic, pairing


def checks(settings: Settings) -> Iterator[tuple[str, Callable[[], str]]]:
    """Each check's name, and a function that says what it found or raises."""
    router = Router(settings.routes, find=settings.data_folder.routed_bundle)
    yield "settings", lambda: f"{len(settings.routes)} routes, results to {', '.join(o.name for o in settings.outlets)}"
    yield "data folder", partial(_data_folder, settings)
    yield "database", partial(_database, settings)
    yield "broker", lambda: broker.check(settings) if settings.broker_url else "none set: the built-in worker is used"
    for route, cause in missing_bundles(settings.routes).items():
        yield f"route {route}", partial(_fail, cause)
    for bundle in router.bundles.values():
        yield f"model {bundle.manifest.name}", partial(_model, settings, bundle)
    yield "listener", partial(_listener, settings.listener)
    for outlet in settings.outlets:
        yield f"destination {outlet.name}", partial(_destination, outlet, settings.listener.ae_title)


def _data_folder(settings: Settings) -> str:
    settings.data_folder.create()
    free_mb = shutil.disk_usage(settings.data_dir).free >> 20
    if free_mb <= settings.listener.reserve_mb:
        raise ServiceError(f"{free_mb} MB are free, no more than listener.reserve_mb: every object would be refused")
    with settings.data_folder.incoming():  # That takes a lock.
        settings.data_folder.try_writing()
    return f"{_writable(settings.data_dir)}, {free_mb >> 10} GB free"


def _database(settings: Settings) -> str:
    """A new ledger is made. An older one is reported, and left for the daemon to upgrade."""
    database = Database.existing(settings) if Database(settings).revision() else Database.create(settings)
    with database.write() as session:
        pairing.require_match(session, settings.data_folder, str(database))
    return str(database)


def _fail(cause: str) -> str:
    raise ServiceError(cause)


def _writable(folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    atomic.try_writing(folder)
    return f"{folder} is writable"


def _model(settings: Settings, bundle: Bundle) -> str:
    from models.inference.runtime.loading import load
    from models.inference.runtime.networks import choose_device

    backbone = settings.data_folder.keep_backbone(bundle.manifest.backbone)
    return f"gives its known answer on {load(bundle, backbone, choose_device(settings.worker.device)).device_name}"


def _listener(listener: ListenerSettings) -> str:
    address = f"{listener.host}:{listener.port}"
    try:
        socket.create_server(
            (listener.host, listener.port), family=socket.getaddrinfo(listener.host, None)[0][0]
        ).close()
    except OSError as error:
        if listener.tls and error.errno == errno.EADDRINUSE:
            return f"{address} is in use, as it is while wetread runs"
        try:
            echo(Peer(listener.ae_title, listener.host, listener.port), next(iter(listener.allowed_callers), "CHECK"))
        except PeerError:
            raise ServiceError(f"cannot listen on {address}: {error.strerror}") from error
        return f"{listener.ae_title} is running on {address}"
    return f"{address} is free"


def _destination(destination: Destination, calling_ae: str) -> str:
    if destination.folder:
        return _writable(destination.folder)
    if destination.url:
        return web_peer_of(destination).probe()
    echo(peer := peer_of(destination), calling_ae)
    return f"{peer} answers C-ECHO"
