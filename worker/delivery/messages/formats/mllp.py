"""The Minimal Lower Layer Protocol (MLLP, release 1): HL7 v2 messages in frames, over TCP or TLS.

hl7apy has a server for it, but no client.
"""

import socket
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from ssl import SSLContext, SSLError

from dicom_node.errors import InterruptedStoreError, PeerError
from dicom_node.net import deadlines

_START, _END = b"\x0b", b"\x1c"
_CONNECT_SECONDS = 5
_HANG_UP_SECONDS = 0.5
_MAX_ANSWER_BYTES = 2**20


@dataclass(frozen=True)
class MllpPeer:
    """A receiver of HL7 messages. Each message gets a connection of its own, so no late answer is read as another's."""

    address: str
    """The host and the port, with a colon between them."""
    tls: SSLContext | None

    def probe(self) -> None:
        """Connect, and send nothing. Raises PeerError if that fails, or the receiver hangs up at once.

        That is how it turns down our address or, in TLS 1.3, our certificate.
        """
        with self._connected() as link, suppress(TimeoutError):
            link.settimeout(_HANG_UP_SECONDS)
            with suppress(ConnectionError, SSLError):
                if link.recv(1):
                    raise PeerError(f"{self.address} speaks first, so it is no HL7 receiver")
            raise PeerError(f"{self.address} hung up: it may not accept our address or our certificate")

    def exchange(self, message: bytes) -> Generator[bytes, None, None]:
        """Send a message, and give each frame that comes back. Raises InterruptedStoreError once no more comes."""
        with self._connected() as link, deadlines.cut_off_after(deadlines.ANSWER_SECONDS, lambda: link):
            unread, count = b"", 0
            with suppress(OSError):
                link.sendall(_START + message + _END + b"\r")
                while count < _MAX_ANSWER_BYTES and (chunk := link.recv(2**16)):
                    count += len(chunk)
                    *frames, unread = (unread + chunk).split(_END)
                    yield from (frame.rpartition(_START)[2] for frame in frames)
        raise InterruptedStoreError(f"{self.address} broke off, or did not acknowledge the message in time")

    @contextmanager
    def _connected(self) -> Iterator[socket.socket]:
        host, _, port = self.address.rpartition(":")
        host = host.strip("[]")
        with ExitStack() as stack:
            try:
                link = stack.enter_context(socket.create_connection((host, int(port)), _CONNECT_SECONDS))
                if self.tls:
                    link = stack.enter_context(self.tls.wrap_socket(link, server_hostname=host))
            except OSError as error:
                raise PeerError(f"{self.address} cannot be reached: {error.strerror or error}") from error
            link.settimeout(deadlines.ANSWER_SECONDS)
            yield link
