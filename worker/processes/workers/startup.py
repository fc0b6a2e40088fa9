"""Starting a worker process: what it needs is checked first, so that a mistake ends it with one line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from sqlalchemy.exc import OperationalError

from worker import actors
from worker.db.database import Database
from worker.jobs.queue import heartbeats, leases
from worker.loops import repeating
from worker.settings import Settings
from worker.storage.local import DataFolder
from worker.storage.opening import prepare_database


def run_worker(settings: Settings, models: Sequence[str], on_ready: Callable[[], None]) -> None:
    """Keep the bundles and backbones that these models need, and then run a worker until SIGTERM."""
    folder = DataFolder.of(settings)
    router = settings.router(folder.routed_bundle)
    bundles = router.needed_for(router.models if leases.ANY_MODEL in models else models)
    folder.create()
    database = prepare_database(settings)
    with ExitStack() as stack:

        def begin() -> None:
            """Until its models are loaded, a worker must not count as alive."""
            stack.enter_context(_beating(database, models, settings.worker.lease_seconds))
            on_ready()

        for bundle in bundles:
            folder.keep_bundle(bundle)
            folder.keep_backbone(bundle.manifest.backbone)
        digests = [bundle.digest for bundle in bundles]
        if settings.broker_url:
            from worker.processes.workers import celery_worker

            celery_worker.work(settings, models, digests, begin)
        else:
            from worker.processes.workers import builtin_worker

            builtin_worker.work(settings, models, digests, begin)


@contextmanager
def _beating(database: Database, models: Sequence[str], seconds: float) -> Iterator[None]:
    """Keep this worker's heartbeat going for the length of a `with` block."""

    def beat() -> None:
        with database.write_unlocked() as session:
            heartbeats.beat(session, actors.process_name(), models, seconds)

    with suppress(OperationalError):  # So that it counts from the moment that it is ready. The loop tries again.
        beat()
    try:
        with repeating("heartbeat", beat, seconds / 3, wait_first=True):
            yield
    finally:
        with suppress(OperationalError), database.write_unlocked() as session:
            heartbeats.leave(session, actors.process_name())
