"""Running the console's application in uvicorn."""

import socket

import uvicorn

from worker.console.app import create_app
from worker.settings import Settings
from worker.storage.opening import open_database

_MAX_CONNECTIONS = 512
_STOP_SECONDS = 5


def serve(settings: Settings, listening: int) -> None:
    """Serve on the socket that has this file descriptor, until SIGTERM."""
    tls = settings.console.tls
    config = uvicorn.Config(
        create_app(settings, open_database(settings)),
        ssl_context_factory=(lambda *_: tls.server()) if tls else None,
        log_config=None,
        access_log=False,  # It would print addresses, and those can hold a patient's ID.
        proxy_headers=False,  # The application takes them from the named proxy alone.
        server_header=False,
        lifespan="off",
        ws="none",
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    uvicorn.Server(config).run([socket.socket(fileno=listening)])
