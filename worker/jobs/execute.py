"""One attempt at one live job."""

from dataclasses import dataclass

from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from dicom_node.errors import UnreadableError
from models.errors import ModelError
from worker.db.states import MAX_DEATHS
from worker.db.tables import Job, now
from worker.errors import DeviceError
from worker.inference import timing
from worker.inference.model_cache import ModelCache
from worker.inference.pipeline import Pipeline, StudyReading
from worker.inference.provenance import Provenance, provenance_of, readings_in
from worker.inference.readers.image_result import unread
from worker.inference.readers.study import read_images
from worker.jobs import results
from worker.jobs.commit import commit
from worker.jobs.queue import leases, transitions
from worker.logs import describe
from worker.settings.sections import WorkerSettings
from worker.storage.journal import Journal


@dataclass(frozen=True)
class Executor:
    journal: Journal
    cache: ModelCache
    settings: WorkerSettings

    def attempt(self, claimed: Job) -> None:
        timing.start(queued=max((now() - claimed.created_at).total_seconds(), 0))
        try:
            self._read(claimed)
        except Exception as error:  # One job's trouble must not end its batch.
            machine_at_fault = isinstance(
                error, OSError | ModelError | DeviceError | OperationalError | PoolTimeoutError
            )
            with self.journal.database.write() as session:
                if job := leases.still_held(session, claimed):
                    (transitions.postpone if machine_at_fault else transitions.take_back)(session, job, describe(error))

    def _read(self, claimed: Job) -> None:
        assert claimed.bundle is not None
        classified = self._classified(claimed)
        precision = classified["precision"] if classified else self.settings.precision
        with self.cache.running(claimed.bundle, claimed.classifier, precision, self.settings.heat_maps) as pipeline:
            reading = self._read_with(pipeline, claimed, classified)
        provenance = provenance_of(pipeline, reading, claimed.inputs) | ({"precision": precision} if classified else {})
        commit(self.journal, claimed, reading, provenance)

    def _read_with(self, pipeline: Pipeline, claimed: Job, classified: Provenance | None) -> StudyReading:
        with timing.timed("open"):
            images = [self.cache.open(sha256) for sha256 in claimed.inputs]
        if claimed.deaths >= MAX_DEATHS:
            parked = UnreadableError(f"parked after {claimed.deaths} tries: {claimed.reason}")
            readings = [unread(header, parked) for header, _ in images]
        elif classified:
            readings = readings_in(classified, pipeline.reader.manifest, [header for header, _ in images])
        else:
            readings = read_images(pipeline.reader, images)
        return pipeline.sum_up(readings, images)

    def _classified(self, draft: Job) -> Provenance | None:
        """A draft takes the scores that the classifier recorded. On other hardware, a flag could come out otherwise."""
        if draft.classifier is None:
            return None
        with self.journal.database.read() as session:
            return results.classified_for(session, draft)
