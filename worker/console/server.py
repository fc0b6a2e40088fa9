"""Running the console's application in uvicorn."""

import signal
import socket
import sys

import uvicorn

from worker.console.app import create_app
from worker.intake.reloading.following import following
from worker.intake.reloading.in_force import InForce
from worker.intake.reloading.processes import Role
from worker.settings import Settings
from worker.storage.opening import open_database

_MAX_CONNECTIONS = 512
_STOP_SECONDS = 5


def serve(settings: Settings, listening: int) -> None:
    """Serve on the socket that has this file descriptor, until SIGTERM."""
    tls, in_force, database = settings.console.tls, InForce(settings), open_database(settings)
    config = uvicorn.Config(
        create_app(in_force, database),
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
    # uvicorn raises the signal again once it has stopped. By default, that would skip the cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with following(in_force, database, Role.CONSOLE):
        uvicorn.Server(config).run([socket.socket(fileno=listening)])
