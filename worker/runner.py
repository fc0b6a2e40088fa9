"""The one function that does jobs. The Celery task and the built-in worker both call `Runner.run`."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from sqlalchemy.exc import OperationalError

from dicom_node.errors import UnreadableError
from dicom_node.header import Header
from models import registry
from models.digests import file_sha256
from models.errors import ModelError
from models.loading import Loaded, load
from models.reader import choose_device
from worker.conclusion import conclude
from worker.data_folder import DataFolder
from worker.ledger import jobs
from worker.ledger.database import Ledger
from worker.ledger.tables import Job
from worker.logs import describe
from worker.loops import repeating
from worker.reading import read_images
from worker.reading.outcomes import unread
from worker.reading.panel import Panel
from worker.settings import Settings

log = logging.getLogger(__name__)


class Runner:
    """Holds a process's models, each loaded once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.worker
        self._ledger = Ledger(settings)
        self._folder = DataFolder(settings.data_dir)
        self._device = choose_device(settings.worker.device)
        self._model = cache(self._load)

    def load(self, bundles: Iterable[str]) -> None:
        """Load these now. Any other is loaded when a job names it."""
        for digest in bundles:
            self._model(digest)

    def run(self, model: str) -> bool:
        """Claim a batch of the model's ready jobs and see each to its end. False if there was none."""
        with self._ledger.read() as session:
            if session.scalar(jobs.ready(model, 1)) is None:
                return False
        with self._ledger.write() as session:
            size = 1 if registry.task(model).slow else self._settings.batch_size
            batch = jobs.claim(session, model, size, self._settings.lease_seconds)
        with repeating("lease", lambda: self._renew(batch), self._settings.lease_seconds / 4):
            for job in batch:
                self._attempt(job)
        return True

    def _load(self, digest: str) -> Loaded:
        bundle = self._folder.bundle(digest)
        model = load(bundle, self._folder.keep_backbone(bundle.manifest.backbone), self._device)
        log.info("loaded %s on %s", bundle.manifest.name, model.device_name)
        return model

    def _renew(self, batch: Sequence[Job]) -> None:
        with self._ledger.write() as session:
            jobs.renew(session, batch, self._settings.lease_seconds)

    def _attempt(self, claimed: Job) -> None:
        assert claimed.bundle is not None
        try:
            panel = Panel.of(self._model, claimed.bundle, claimed.classifier)
            images = [self._open(sha256) for sha256 in claimed.inputs]
            if claimed.deaths < jobs.MAX_DEATHS:
                readings = read_images(panel.reader, images)
            else:
                parked = UnreadableError(f"parked after {claimed.deaths} tries: {claimed.reason}")
                readings = [unread(header, parked) for header, _ in images]
            conclude(self._ledger, self._folder, claimed, panel, panel.sum_up(readings, images))
        except Exception as error:  # One job's trouble must not end its batch.
            machine_at_fault = isinstance(error, OSError | ModelError | OperationalError)
            with self._ledger.write() as session:
                if job := jobs.still_held(session, claimed):
                    (jobs.postpone if machine_at_fault else jobs.take_back)(session, job, describe(error))

    def _open(self, sha256: str) -> tuple[Header, Path]:
        path = self._folder.instance(sha256)
        if file_sha256(path) != sha256:
            # Not even its header can be trusted to name the patient. Sending the image again mends the file.
            raise OSError(f"{path} has changed since it was received")
        return Header.read(path), path
