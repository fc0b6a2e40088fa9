"""The listener's /healthz, /intakez, /readyz and /metrics."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from prometheus_client import generate_latest
from sqlalchemy import update

from worker.db.database import Database
from worker.db.tables import DatabaseState
from worker.errors import UnavailableError
from worker.intake.reloading.in_force import InForce
from worker.monitoring.health import STALLS, problems
from worker.monitoring.http.metrics import Metrics
from worker.monitoring.http.server import ready_while, serving
from worker.monitoring.snapshot import take_snapshot
from worker.storage.local import DataFolder

log = logging.getLogger(__name__)


@contextmanager
def watching(in_force: InForce, database: Database) -> Iterator[threading.Event]:
    """Serve the listener's pages for a `with` block. Gives an event, to be cleared once no more associations are taken.

    /intakez says that an object would be kept, and /readyz that nothing has stalled either. They are separate so that a
    load balancer need not turn studies away while results wait for a PACS.
    """
    settings = in_force.settings  # For the keys that only a restart changes.
    listening, metrics, monitor = threading.Event(), Metrics(in_force, database), settings.monitor
    listening.set()

    def accepting() -> str:
        with database.write_studies() as session:  # A database that answers may be locked, or a read-only standby.
            session.connection().execute(update(DatabaseState).values(unscrubbed=DatabaseState.unscrubbed))
        if shutil.disk_usage(settings.data_dir).free <= settings.listener.reserve_bytes:
            raise UnavailableError("too little free disk space")
        DataFolder.of(settings).try_writing()
        return ready_while(listening)

    def ready() -> str:
        answer = accepting()
        present = in_force.configuration
        with database.read() as session:
            found = problems(take_snapshot(session, present.settings, present.router.models), present.settings)
        lines = "".join(f"{problem.text}\n" for problem in found)
        if any(problem.kind in STALLS for problem in found):
            raise UnavailableError(lines.rstrip())
        return answer + lines

    with ExitStack() as stack:
        try:
            pages = {"/intakez": accepting, "/readyz": ready, "/metrics": lambda: generate_latest(metrics).decode()}
            stack.enter_context(serving(monitor.host, monitor.port, pages))
        except UnavailableError as error:
            if "port" in monitor.model_fields_set:
                raise
            log.warning("%s", error)  # A port that nobody asked for must not keep studies out.
        yield listening
