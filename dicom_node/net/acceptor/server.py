"""pynetdicom's server, changed so that a connection which stalls or is not allowed holds up nobody else."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address
from itertools import chain
from socketserver import BaseServer
from ssl import SSLContext, SSLError
from typing import Any

from pynetdicom import AE
from pynetdicom.pdu import A_ABORT_RQ
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from dicom_node.errors import PeerError
from dicom_node.net import deadlines
from dicom_node.net.acceptor.association import StreamingAssociation
from dicom_node.net.acceptor.pdus import bounded_pdus
from dicom_node.net.acceptor.uploads import Upload

log = logging.getLogger(__name__)


class AcceptorServer(ThreadedAssociationServer):
    """Takes TCP connections (PS3.8 section 9.1), and gives each association to `serve` with the sender's address."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(
        self,
        ae: AE,
        address: tuple[str, int],
        *,
        networks: Sequence[IPv4Network | IPv6Network],
        tls: SSLContext | None,
        idle_seconds: float,
        new_upload: Callable[[], Upload],
        serve: Callable[[StreamingAssociation, str], None],
    ) -> None:
        super().__init__(ae, address, ae.ae_title, contexts=[], request_handler=_Connection)
        self.networks = networks
        self.tls = tls  # Given the context, pynetdicom would shake hands in the one thread that takes connections.
        self.idle_seconds = idle_seconds
        self.new_upload = new_upload
        self.serve = serve
        self.connections: set[_Connection] = set()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Whether the address may connect. If not, the connection is closed before a byte is read."""
        address = _plain_address(client_address)
        if self.networks and not any(ip_address(address) in network for network in self.networks):
            log.warning("refused a connection from %s: the address is not allowed", address)
            return False
        return True

    def drain(self, seconds: float) -> None:
        """Take no new connection, give the open ones time to finish, then cut them off."""
        BaseServer.shutdown(self)  # pynetdicom's own method is for a server that its AE started.
        self.server_close()
        self._wait_for_connections(seconds)
        for connection in self.connections.copy():
            deadlines.cut_off(connection.link)
        self._wait_for_connections(1)

    def _wait_for_connections(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for connection in self.connections.copy():
            connection.thread.join(max(0, deadline - time.monotonic()))


class _Connection(RequestHandler):
    """One connection, in a thread of its own."""

    server: AcceptorServer

    def handle(self) -> None:
        """Serve the connection to its end, and log the cause if it ends badly."""
        self.link: socket.socket = self.request
        self.thread = threading.current_thread()
        address = _plain_address(self.client_address)
        self.server.connections.add(self)
        try:
            self.link.settimeout(self.server.idle_seconds)
            self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.link.recv(1, socket.MSG_PEEK):  # A probe of the port sends nothing.
                self._shake_hands()
                self._associate(address)
        except SSLError as error:
            log.warning("TLS with %s failed: %s", address, error.reason)
        except (PeerError, OSError) as error:
            log.warning("the connection from %s ended: %s", address, error)
        finally:
            self.link.close()
            self.server.connections.remove(self)

    def _shake_hands(self) -> None:
        if self.server.tls:
            # In two steps, so that `drain` can cut off a handshake.
            self.link = secure = self.server.tls.wrap_socket(self.link, server_side=True, do_handshake_on_connect=False)
            secure.do_handshake()

    def _associate(self, address: str) -> None:
        """pynetdicom starts only once the request is here, since it does not notice a connection that ends before."""
        with self.link.makefile("rb") as stream:
            pdus = bounded_pdus(stream)
            try:
                request = next(pdus)
            except PeerError:
                self._send_abort()
                raise
            association = StreamingAssociation(self.ae, self.link, chain([request], pdus), self.server.new_upload)
            self.server.serve(association, address)

    def _send_abort(self) -> None:
        abort = A_ABORT_RQ()
        abort.source = abort.reason_diagnostic = 0
        with suppress(OSError):
            self.link.sendall(abort.encode())


def _plain_address(client_address: Any) -> str:
    """The sender's IP address. A socket that listens on IPv6 gives an IPv4 address a prefix."""
    return str(client_address[0]).removeprefix("::ffff:")
