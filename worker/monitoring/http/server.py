"""A small HTTP server for probes and scrapes."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from worker.errors import ServiceError
from worker.logs import describe

Page = Callable[[], str]
"""It raises to answer 503."""


@contextmanager
def serving(host: str, port: int, pages: Mapping[str, Page]) -> Iterator[None]:
    everything: dict[str, Page] = {"/healthz": lambda: "ok\n", **pages}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            try:
                page = everything.get(self.path.partition("?")[0])
                status, text = (HTTPStatus.OK, page()) if page else (HTTPStatus.NOT_FOUND, " ".join(everything) + "\n")
            except Exception as error:
                status, text = HTTPStatus.SERVICE_UNAVAILABLE, f"{describe(error)}\n"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(text.encode())

        def handle(self) -> None:
            with suppress(OSError):  # The client has gone.
                super().handle()

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise ServiceError(f"cannot serve health and metrics on {host}:{port}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, name="monitor", daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()


def ready_while(event: threading.Event) -> str:
    if not event.is_set():
        raise ServiceError("starting or stopping")
    return "ready\n"
