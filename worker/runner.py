"""The one function that does jobs. The Celery task and the built-in worker both call `Runner.run`."""

from collections.abc import Callable, Iterable, Sequence

from sqlalchemy.exc import OperationalError

from dicom_node.errors import UnreadableError
from models import registry
from models.errors import ModelError
from worker.conclusion import conclude
from worker.custody import Custody
from worker.data_folder import DataFolder
from worker.ledger import jobs, leases
from worker.ledger.database import Ledger
from worker.ledger.states import MAX_DEATHS
from worker.ledger.tables import Job, Rerun, Work
from worker.logs import describe
from worker.loops import repeating
from worker.reading import read_images
from worker.reading.outcomes import unread
from worker.replay.rerunning import Rerunner
from worker.settings import Settings
from worker.shelf import Shelf


class Runner:
    def __init__(self, settings: Settings, live: Sequence[str]) -> None:
        """It takes live jobs of the models in `live`, and replays only while none of those is ready."""
        self._settings, self._live = settings.worker, live
        self._ledger, self._shelf = Ledger(settings), Shelf(settings)
        self._custody = Custody(self._ledger, DataFolder(settings.data_dir))
        self._rerunner = Rerunner(self._ledger, self._shelf)

    def load(self, bundles: Iterable[str]) -> None:
        """Load these now. Any other is loaded when a job names it."""
        for digest in bundles:
            self._shelf.model(digest)

    def run(self, model: str) -> bool:
        """Claim a batch of the model's ready work and see each to its end. False if there was none."""
        with self._ledger.read() as session:
            live = model in self._live and session.scalar(leases.ready(Job, model, 1))
            past = not live and session.scalar(leases.ready(Rerun, model, 1))
            if past and any(session.scalar(leases.ready(Job, other, 1)) for other in self._live):
                return False
        if live:
            self._see_through(Job, model, self._attempt)
        elif past:
            self._see_through(Rerun, model, self._rerunner.attempt)
        return bool(live or past)

    def _see_through(self, table: type[leases.W], model: str, attempt: Callable[[leases.W], None]) -> None:
        with self._ledger.write() as session:
            size = 1 if registry.task(model).slow else self._settings.batch_size
            batch = leases.claim(session, table, model, size, self._settings.lease_seconds)
        if batch:
            pause = self._settings.lease_seconds / 4
            with repeating("lease", lambda: self._renew(batch), pause, wait_first=True):
                for work in batch:
                    attempt(work)

    def _renew(self, batch: Sequence[Work]) -> None:
        with self._ledger.write() as session:
            leases.renew(session, batch, self._settings.lease_seconds)

    def _attempt(self, claimed: Job) -> None:
        assert claimed.bundle is not None
        try:
            panel = self._shelf.panel(claimed.bundle, claimed.classifier, self._settings.precision)
            images = [self._shelf.open(sha256) for sha256 in claimed.inputs]
            if claimed.deaths < MAX_DEATHS:
                readings = read_images(panel.reader, images)
            else:
                parked = UnreadableError(f"parked after {claimed.deaths} tries: {claimed.reason}")
                readings = [unread(header, parked) for header, _ in images]
            conclude(self._custody, claimed, panel, panel.sum_up(readings, images))
        except Exception as error:  # One job's trouble must not end its batch.
            machine_at_fault = isinstance(error, OSError | ModelError | OperationalError)
            with self._ledger.write() as session:
                if job := leases.still_held(session, claimed):
                    (jobs.postpone if machine_at_fault else jobs.take_back)(session, job, describe(error))
