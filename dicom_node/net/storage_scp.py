"""The C-STORE and C-ECHO provider. It streams each object to disk and hands it to a function that keeps it."""

import logging
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from ssl import SSLContext, SSLError
from typing import Generic, TypeVar

from pydicom import uid
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import Verification, uid_to_service_class  # type: ignore[attr-defined]

from dicom_node.dataset.encoding import file_start
from dicom_node.errors import PeerError
from dicom_node.net.acceptor import upper_layer
from dicom_node.net.acceptor.uploads import Upload
from dicom_node.net.acceptor.upper_layer import Association, Rejection, Request

log = logging.getLogger(__name__)

SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700
_UNRECOGNISED_OPERATION = 0x0211
_C_STORE, _C_ECHO = 0x0001, 0x0030

_LOSSLESS = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)
TRANSFER_SYNTAXES = (
    *_LOSSLESS,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGLSNearLossless,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
    *uid.MPEGTransferSyntaxes,
)
"""In order of preference. Lossy ones come last, so that we never make a sender compress lossily."""

Study = TypeVar("Study")


@dataclass(frozen=True)
class ListenerConfig:
    """Who may send, and how much."""

    host: str
    port: int
    called_titles: Sequence[str]
    calling_titles: Sequence[str]
    """Empty: any."""
    max_associations: int
    idle_seconds: float
    max_object_bytes: int
    reserve_bytes: int
    networks: Sequence[IPv4Network | IPv6Network] = ()
    """Empty: any."""
    tls: SSLContext | None = None


@dataclass(frozen=True)
class Arrival:
    """A whole object, synced to disk at `path`."""

    path: Path
    sha256: str
    size: int
    association: str
    address: str
    calling_ae: str
    called_ae: str


@dataclass(eq=False)
class _Visit(Generic[Study]):
    link: socket.socket
    address: str
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    thread: threading.Thread = field(default_factory=threading.current_thread)
    study: Study | None = None
    receiving: bool = False
    stored_at: float = 0


class Listener(Generic[Study]):
    """`keep` makes an arrival durable and returns its study. The sender hears success only after that."""

    def __init__(self, terms: ListenerConfig, incoming: Path, keep: Callable[[Arrival], Study]) -> None:
        self._terms, self._incoming, self._keep = terms, incoming, keep
        self._visits: set[_Visit[Study]] = set()
        self._places = threading.Semaphore(terms.max_associations)
        receive = self._receive

        class Server(ThreadingTCPServer):
            address_family = socket.getaddrinfo(terms.host, None)[0][0]
            allow_reuse_address = daemon_threads = True
            request_queue_size = socket.SOMAXCONN

        class Handler(BaseRequestHandler):
            def handle(self) -> None:
                receive(_Visit(self.request, self.client_address[0].removeprefix("::ffff:")))

        self._server = Server((terms.host, terms.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.2], name="listener", daemon=True).start()

    @property
    def port(self) -> int:
        return int(self._server.server_address[1])

    def arriving(self) -> set[Study]:
        """The studies that open associations are sending to."""
        since = time.monotonic() - self._terms.idle_seconds
        busy = (visit for visit in list(self._visits) if visit.receiving or visit.stored_at > since)
        return {visit.study for visit in busy if visit.study is not None}

    def drain(self, seconds: float) -> None:
        """Take no new association, give the open ones time to finish, then cut them off."""
        self._server.shutdown()
        self._server.server_close()
        deadline = time.monotonic() + seconds
        for visit in list(self._visits):
            visit.thread.join(max(0, deadline - time.monotonic()))
            with suppress(OSError):
                visit.link.shutdown(socket.SHUT_RDWR)
            visit.thread.join(1)

    def _receive(self, visit: _Visit[Study]) -> None:
        terms = self._terms
        if terms.networks and not any(ip_address(visit.address) in network for network in terms.networks):
            return log.warning("refused a connection from %s: the address is not allowed", visit.address)
        self._visits.add(visit)
        try:
            visit.link.settimeout(terms.idle_seconds)
            visit.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if visit.link.recv(1, socket.MSG_PEEK):  # A probe of the port sends nothing.
                visit.link = terms.tls.wrap_socket(visit.link, server_side=True) if terms.tls else visit.link
                self._associate(visit, Association(visit.link))
        except SSLError as error:
            log.warning("TLS with %s failed: %s", visit.address, error.reason)
        except (PeerError, OSError) as error:
            log.warning("the connection from %s ended: %s", visit.address, error)
        finally:
            self._visits.remove(visit)
            visit.link.close()

    def _associate(self, visit: _Visit[Study], association: Association) -> None:
        if rejection := self._take_place(association):
            titles = (association.calling, visit.address, association.called)
            log.warning("rejected an association from %r at %s to %r: %s", *titles, rejection.words)
            return association.reject(rejection)
        try:
            association.accept(is_supported, TRANSFER_SYNTAXES)
            for request in association.requests():
                if request.command.CommandField == _C_STORE:
                    if refusal := self._store(visit, association, request):
                        log.warning("refused an object from %r: %s", association.calling, refusal)
                    association.answer(request, OUT_OF_RESOURCES if refusal else SUCCESS, refusal)
                elif request.data is None:
                    echo = request.command.CommandField == _C_ECHO
                    association.answer(request, SUCCESS if echo else _UNRECOGNISED_OPERATION)
        except BaseException:
            association.abort()
            raise
        finally:
            self._places.release()

    def _take_place(self, association: Association) -> Rejection | None:
        if association.called not in self._terms.called_titles:
            return upper_layer.UNKNOWN_TITLE
        if self._terms.calling_titles and association.calling not in self._terms.calling_titles:
            return upper_layer.UNKNOWN_CALLER
        return None if self._places.acquire(blocking=False) else upper_layer.TOO_MANY

    def _store(self, visit: _Visit[Study], association: Association, request: Request) -> str | None:
        """Returns why the object is refused, if it is."""
        if request.data is None:
            return "the request holds no object"
        visit.receiving = True
        with closing(Upload(self._incoming, self._terms.max_object_bytes, self._terms.reserve_bytes)) as upload:
            for chunk in _as_file(request, request.data):
                upload.write(chunk)
            try:
                if not upload.refusal:
                    origin = (visit.name, visit.address, association.calling, association.called)
                    visit.study = self._keep(Arrival(upload.path, upload.finish(), upload.size, *origin))
            except Exception as error:  # Whatever the cause, the sender must keep its copy and try again.
                return f"could not be kept ({type(error).__name__})"
            finally:
                visit.receiving, visit.stored_at = False, time.monotonic()
        return upload.refusal


def is_supported(sop_class: uid.UID) -> bool:
    """Private classes, and standard ones that pynetdicom does not know, are taken to be storage."""
    service = uid_to_service_class(sop_class)
    return sop_class == Verification or service is ServiceClass or issubclass(service, StorageServiceClass)


def _as_file(request: Request, data: Iterator[bytes]) -> Iterator[bytes]:
    command = request.command
    yield file_start(command.AffectedSOPClassUID, command.get("AffectedSOPInstanceUID", ""), request.syntax)
    yield from data
