"""The C-STORE and C-ECHO provider. It streams each object to disk and hands it to a function that keeps it."""

import logging
import socket
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydicom import Dataset, uid
from pynetdicom import AE, Association, _config, build_context, dimse_messages, evt
from pynetdicom.dul import DULServiceProvider
from pynetdicom.pdu_primitives import A_ASSOCIATE, SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import Verification, uid_to_service_class  # type: ignore[attr-defined]

from dicom_node.uploads import Upload

log = logging.getLogger(__name__)

SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700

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
class Terms:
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


@dataclass
class _Visit(Generic[Study]):
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    uploads: dict[Path, Upload] = field(default_factory=dict)
    study: Study | None = None
    stored_at: float = 0


class Listener(Generic[Study]):
    """One to a process, because pynetdicom's switches are process-wide.

    `keep` makes an arrival durable and returns its study. The sender hears success only after that.
    """

    def __init__(self, terms: Terms, incoming: Path, keep: Callable[[Arrival], Study]) -> None:
        self._terms = terms
        self._incoming = incoming
        self._keep = keep
        self._visits: dict[Association, _Visit[Study]] = {}
        _config.STORE_RECV_CHUNKED_DATASET = True
        dimse_messages.NamedTemporaryFile = self._new_upload  # type: ignore[assignment]

        self._ae = AE(terms.called_titles[0])
        self._ae.add_supported_context(Verification)
        self._ae.require_called_aet = True
        self._ae.require_calling_aet = list(terms.calling_titles)
        self._ae.maximum_associations = terms.max_associations
        self._ae.maximum_pdu_size = 2**18
        self._ae.network_timeout = terms.idle_seconds
        handlers: list[Any] = [
            (evt.EVT_REQUESTED, self._on_requested),
            (evt.EVT_SOP_COMMON, _serve_as_storage),
            (evt.EVT_REJECTED, self._on_rejected),
            (evt.EVT_C_STORE, self._on_store),
        ]
        server = self._ae.start_server((terms.host, terms.port), block=False, evt_handlers=handlers)
        assert server is not None
        server.request_queue_size = socket.SOMAXCONN
        server.server_activate()
        self._server = server

    @property
    def port(self) -> int:
        return int(self._server.server_address[1])

    def arriving(self) -> set[Study]:
        """The studies that open associations are sending to. Also clears up after those that ended."""
        studies = set()
        for association, visit in list(self._visits.items()):
            if not association.is_alive() and not association.dul.is_alive():
                for upload in self._visits.pop(association).uploads.values():
                    upload.close()
            elif visit.study is not None and (
                visit.uploads or time.monotonic() - visit.stored_at < self._terms.idle_seconds
            ):
                studies.add(visit.study)
        return studies

    def drain(self, seconds: float) -> None:
        """Take no new association, give the open ones time to finish, then abort them."""
        self._server.shutdown()
        deadline = time.monotonic() + seconds
        for association in self._ae.active_associations:
            association.join(max(0, deadline - time.monotonic()))
        self._ae.shutdown()

    def _new_upload(self, **_: object) -> Upload:
        association = cast(DULServiceProvider, threading.current_thread()).assoc
        upload = Upload(self._incoming, self._terms.max_object_bytes, self._terms.reserve_bytes)
        self._visits.setdefault(association, _Visit()).uploads[upload.path] = upload
        return upload

    def _on_requested(self, event: evt.Event) -> None:
        request = cast(A_ASSOCIATE, event.assoc.requestor.primitive)
        if (called := request.called_ae_title.strip()) in self._terms.called_titles:
            event.assoc.acceptor.ae_title = called
        event.assoc.acceptor.supported_contexts = [
            build_context(sop_class, list(TRANSFER_SYNTAXES))
            for sop_class in _proposed(event)
            if sop_class == Verification or _is_storage(sop_class)
        ]

    def _on_rejected(self, event: evt.Event) -> None:
        request = cast(A_ASSOCIATE, event.assoc.requestor.primitive)
        log.warning(
            "rejected an association from %r at %s to %r: %s",
            request.calling_ae_title,
            event.assoc.requestor.address,
            request.called_ae_title,
            cast(A_ASSOCIATE, event.assoc.acceptor.primitive).reason_str,
        )

    def _on_store(self, event: evt.Event) -> int | Dataset:
        visit, peer = self._visits[event.assoc], event.assoc.requestor
        if event.request._dataset_path is None:
            return _refuse(peer.ae_title, "the request holds no object")
        upload = visit.uploads[event.dataset_path]
        try:
            if upload.refusal:
                return _refuse(peer.ae_title, upload.refusal)
            called = event.assoc.acceptor.ae_title
            arrival = Arrival(
                upload.path, upload.finish(), upload.size, visit.name, peer.address, peer.ae_title, called
            )
            visit.study, visit.stored_at = self._keep(arrival), time.monotonic()
        except Exception as error:  # Whatever the cause, the sender must keep its copy and try again.
            return _refuse(peer.ae_title, f"could not be kept ({type(error).__name__})")
        finally:
            visit.uploads.pop(upload.path).close()
        return SUCCESS


def _proposed(event: evt.Event) -> set[uid.UID]:
    return {context.abstract_syntax for context in event.assoc.requestor.requested_contexts if context.abstract_syntax}


def _is_storage(sop_class: uid.UID) -> bool:
    """Private classes, and standard ones that pynetdicom does not know, are taken to be storage."""
    service = uid_to_service_class(sop_class)
    return service is ServiceClass or issubclass(service, StorageServiceClass)


def _serve_as_storage(event: evt.Event) -> dict[uid.UID, SOPClassCommonExtendedNegotiation]:
    """Without this, pynetdicom aborts on a C-STORE of a class that it does not know."""
    items = {sop_class: SOPClassCommonExtendedNegotiation() for sop_class in filter(_is_storage, _proposed(event))}
    for sop_class, item in items.items():
        item.sop_class_uid, item.service_class_uid = sop_class, StorageServiceClass.uid
    return items


def _refuse(calling_ae: str, reason: str) -> Dataset:
    log.warning("refused an object from %r: %s", calling_ae, reason)
    answer = Dataset()
    answer.Status = OUT_OF_RESOURCES
    answer.ErrorComment = reason[:64]
    return answer
