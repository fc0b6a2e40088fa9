"""A small HTTP server for probes and scrapes."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from worker.errors import UnavailableError
from worker.logs import describe

Endpoint = Callable[[], str]
"""A function that gives the text of a page. If it raises, the answer is 503."""


@contextmanager
def serving(host: str, port: int, pages: Mapping[str, Endpoint]) -> Iterator[None]:
    """Serve these pages and /healthz, for the length of a `with` block."""
    everything: dict[str, Endpoint] = {"/healthz": lambda: "ok\n", **pages}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, text = _answer(everything, self.path.partition("?")[0])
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
        raise UnavailableError(f"cannot serve health and metrics on {host}:{port}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, name="monitor", daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()


def _answer(pages: Mapping[str, Endpoint], path: str) -> tuple[HTTPStatus, str]:
    if path not in pages:
        return HTTPStatus.NOT_FOUND, " ".join(pages) + "\n"
    try:
        return HTTPStatus.OK, pages[path]()
    except Exception as error:
        return HTTPStatus.SERVICE_UNAVAILABLE, f"{describe(error)}\n"


def ready_while(event: threading.Event) -> str:
    """The text of a readiness page. It raises unless the event is set."""
    if not event.is_set():
        raise UnavailableError("starting or stopping")
    return "ready\n"
