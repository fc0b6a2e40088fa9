"""The C-STORE and C-ECHO user."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO

from pydicom import dcmread, uid
from pynetdicom import AE, Association, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_node.errors import PeerError, RefusedError, UnsendableError

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30


@dataclass(frozen=True)
class Peer:
    ae_title: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.ae_title} at {self.host}:{self.port}"


def echo(peer: Peer, calling_ae: str) -> None:
    with _associate(peer, calling_ae, [Verification]) as association:
        if not association.is_established or association.send_c_echo().get("Status") != 0:
            raise PeerError(f"{peer} did not answer C-ECHO with success")


@contextmanager
def storing(peer: Peer, calling_ae: str, sop_classes: Iterable[str]) -> Iterator[Callable[[bytes], str]]:
    """One association, as a function that stores a file's bytes and returns the peer's status."""
    with _associate(peer, calling_ae, sop_classes) as association:
        yield partial(_store, association, peer)


@contextmanager
def _associate(peer: Peer, calling_ae: str, sop_classes: Iterable[str]) -> Iterator[Association]:
    ae = AE(calling_ae)
    ae.connection_timeout = _CONNECT_SECONDS
    ae.acse_timeout = ae.dimse_timeout = _ANSWER_SECONDS
    for sop_class in sop_classes:
        ae.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    try:
        association = ae.associate(
            peer.host, peer.port, ae_title=peer.ae_title, evt_handlers=[(evt.EVT_CONN_OPEN, _send_without_delay)]
        )
    except OSError as error:
        raise PeerError(f"{peer} cannot be reached: {error.strerror}") from error
    if association.is_rejected:
        raise PeerError(f"{peer} rejected the association from {calling_ae}")
    # pynetdicom also gives up when the peer answered but took none of the classes.
    if not association.is_established and not association.rejected_contexts:
        raise PeerError(f"{peer} cannot be reached")
    try:
        yield association
    finally:
        association.release()


def _store(association: Association, peer: Peer, content: bytes) -> str:
    dataset = dcmread(BytesIO(content))
    if all(context.abstract_syntax != dataset.SOPClassUID for context in association.accepted_contexts):
        raise UnsendableError(f"{peer} does not accept {dataset.SOPClassUID.name}")
    try:
        status = association.send_c_store(dataset).Status
    except (RuntimeError, AttributeError) as error:  # Aborted before the request; no answer to it.
        raise PeerError(f"{peer} broke off the association") from error
    if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        raise RefusedError(f"{peer} answered with status 0x{status:04X}")
    return f"0x{status:04X}"


def _send_without_delay(event: evt.Event) -> None:
    link = event.assoc.dul.socket
    if link is not None and link.socket is not None:
        link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
