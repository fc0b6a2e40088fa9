"""Another DICOM node, and how we open an association with it (PS3.8 section 7.1)."""

import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from ssl import SSLContext

from pydicom import uid
from pynetdicom import AE, Association, evt

from dicom_node import IMPLEMENTATION_UID
from dicom_node.errors import PeerError
from dicom_node.net import deadlines

PROPOSED_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
"""The transfer syntaxes that we propose for every SOP class."""
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Peer:
    """A DICOM node that we call: its AE title, its address and, if it uses TLS, how we check it."""

    ae_title: str
    host: str
    port: int
    tls: SSLContext | None = None

    def __str__(self) -> str:
        return f"{self.ae_title} at {self.host}:{self.port}"

    @contextmanager
    def associated(
        self,
        calling_ae: str,
        sop_classes: Iterable[str],
        seconds: float | None = None,
        compressed: Mapping[str, str] | None = None,
    ) -> Iterator[Association]:
        """An association for the length of a `with` block. Raises PeerError if the peer is away or rejects it.

        `seconds` replaces the usual wait for an answer. If the peer accepts none of the classes, the block gets an
        association that is not established. A class in `compressed` is also proposed with that transfer syntax, in a
        context of its own, so that the peer can accept both.
        """
        ae = application_entity(calling_ae)
        ae.connection_timeout = _CONNECT_SECONDS
        ae.acse_timeout = deadlines.ANSWER_SECONDS
        ae.dimse_timeout = ae.network_timeout = seconds or deadlines.ANSWER_SECONDS
        for sop_class in sop_classes:
            ae.add_requested_context(sop_class, list(PROPOSED_SYNTAXES))
            if compressed and sop_class in compressed:
                ae.add_requested_context(sop_class, compressed[sop_class])
        association = self._request(ae)
        if association.is_rejected:
            raise PeerError(f"{self} rejected the association from {calling_ae}")
        if not association.is_established and not association.rejected_contexts:
            raise PeerError(f"{self} cannot be reached{self._tls_failure()}")
        try:
            yield association
        finally:
            with limited(association, deadlines.ANSWER_SECONDS):
                association.release()

    def _request(self, ae: AE) -> Association:
        """Connect and negotiate, within a deadline."""
        link = None

        def set_timeout(event: evt.Event) -> None:
            nonlocal link
            link = _socket_of(event.assoc)
            if link:
                link.settimeout(deadlines.ANSWER_SECONDS)  # pynetdicom has just cleared it.

        try:
            with deadlines.cut_off_after(_CONNECT_SECONDS + deadlines.ANSWER_SECONDS, lambda: link):
                return ae.associate(
                    self.host,
                    self.port,
                    ae_title=self.ae_title,
                    tls_args=(self.tls, self.host) if self.tls else None,
                    evt_handlers=[(evt.EVT_CONN_OPEN, set_timeout), (evt.EVT_CONN_OPEN, _send_without_delay)],
                )
        except OSError as error:
            raise PeerError(f"{self} cannot be reached: {error.strerror}") from error

    def _tls_failure(self) -> str:
        """Why TLS failed, as the end of a sentence. It shakes hands again, since pynetdicom only logs the cause."""
        if not self.tls:
            return ""
        try:
            with socket.create_connection((self.host, self.port), _CONNECT_SECONDS) as link:
                self.tls.wrap_socket(link, server_hostname=self.host).close()
        except OSError as error:
            return f": {error.strerror or error}"
        return ": it may not accept our certificate"


def application_entity(title: str) -> AE:
    """A pynetdicom AE that names wetread as its implementation (PS3.7 annex D.3.3.2)."""
    ae = AE(title)
    ae.implementation_class_uid = uid.UID(IMPLEMENTATION_UID)
    ae.implementation_version_name = None
    return ae


def limited(association: Association, seconds: float) -> AbstractContextManager[None]:
    """Cut the association off if a `with` block lasts longer. pynetdicom's own abort waits for a blocked socket."""
    return deadlines.cut_off_after(seconds, lambda: _socket_of(association))


def _send_without_delay(event: evt.Event) -> None:
    """Turn off Nagle's algorithm, which adds about 40 ms to each small object."""
    if link := _socket_of(event.assoc):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _socket_of(association: Association) -> socket.socket | None:
    transport = association.dul.socket
    return transport.socket if transport else None
