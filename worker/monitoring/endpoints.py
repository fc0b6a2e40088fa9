"""The listener's /healthz, /readyz and /metrics."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from prometheus_client import generate_latest

from worker.errors import ServiceError
from worker.ledger import audit
from worker.ledger.database import Ledger
from worker.monitoring.metrics import Metrics
from worker.monitoring.server import ready_while, serving
from worker.settings import Settings

log = logging.getLogger(__name__)


@contextmanager
def watching(settings: Settings, ledger: Ledger, routed: set[str]) -> Iterator[threading.Event]:
    """Gives the event that is set while the listener takes associations. Ready means that an object would be kept."""
    listening, metrics, monitor = threading.Event(), Metrics(settings, ledger, routed), settings.monitor
    listening.set()

    def ready() -> str:
        with ledger.read() as session:
            audit.head(session)
        if shutil.disk_usage(settings.data_dir).free <= settings.listener.reserve_bytes:
            raise ServiceError("too little free disk space")
        return ready_while(listening)

    with ExitStack() as stack:
        try:
            pages = {"/readyz": ready, "/metrics": lambda: generate_latest(metrics).decode()}
            stack.enter_context(serving(monitor.host, monitor.port, pages))
        except ServiceError as error:
            if "port" in monitor.model_fields_set:
                raise
            log.warning("%s", error)  # A port that nobody asked for must not keep studies out.
        yield listening
