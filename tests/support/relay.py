"""A TCP relay on loopback that can fall silent, as a frozen server or a firewall that drops packets does."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.support.servers import HOST


class Relay:
    """It forwards to a port. A connection that has stalled stays open, and never carries another byte."""

    def __init__(self, port):
        self.stall_after = None
        """A connection stalls once its client has sent this many bytes. With 0, every connection does at its next."""
        self.trickle = b""
        """What a stalled connection goes on sending to its client, a byte at a time."""
        self.stalls, self._closed = 0, threading.Event()
        relay = self

        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError), socket.create_connection((HOST, port)) as server:
                    relay._forward(self.request, server)

        self._server = ThreadingTCPServer((HOST, 0), Handler)
        self._server.daemon_threads, self.port = True, self._server.server_address[1]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _forward(self, client, server):
        sent = 0
        for link in (client, server):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while not self._closed.is_set():
            for link in select.select([client, server], [], [], 0.5)[0]:
                if not (chunk := link.recv(65536)):
                    return
                sent += len(chunk) if link is client else 0
                if self.stall_after is not None and sent >= self.stall_after:
                    self._stall(client)
                    return
                (server if link is client else client).sendall(chunk)

    def _stall(self, client):
        self.stalls += 1
        for byte in self.trickle:
            client.sendall(bytes([byte]))
            if self._closed.wait(0.1):
                break
        self._closed.wait()
