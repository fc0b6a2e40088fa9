"""Executing one live job: open its inputs, run the pipeline, and commit the result."""

from collections.abc import Sequence
from dataclasses import dataclass

from dicom_node.errors import UnreadableError
from models.errors import ModelError
from worker.audit.events import Provenance
from worker.db import result_queries
from worker.db.database import OUTAGES
from worker.db.states import MAX_DEATHS
from worker.db.tables import Job, now
from worker.errors import DeviceError
from worker.inference import timing
from worker.inference.model_cache import ModelCache
from worker.inference.pipeline import Images, Pipeline
from worker.inference.provenance import provenance_of, readings_in
from worker.inference.readers.image_result import ImageReading, unread
from worker.jobs import results
from worker.jobs.commit import commit
from worker.jobs.queue import leases, transitions
from worker.logs import describe
from worker.settings.sections import WorkerSettings
from worker.storage.journal import Journal

_FAULTS_OF_THE_MACHINE = (OSError, ModelError, DeviceError, *OUTAGES)


@dataclass(frozen=True)
class Executor:
    """Runs the jobs that a worker has claimed."""

    journal: Journal
    cache: ModelCache
    settings: WorkerSettings

    def attempt(self, claimed: Job) -> None:
        """Make one attempt at a job. After an error the job goes back to the queue, and its batch goes on."""
        timing.start(queued=max((now() - claimed.created_at).total_seconds(), 0))
        try:
            self._execute(claimed)
        except Exception as error:
            with self.journal.database.write_studies(claimed.study.study_uid) as session:
                job = leases.still_held(session, claimed)
                if job and isinstance(error, _FAULTS_OF_THE_MACHINE):
                    transitions.postpone(session, job, describe(error))
                elif job:
                    transitions.interrupt(session, job, describe(error))

    def _execute(self, claimed: Job) -> None:
        assert claimed.bundle is not None
        with self.journal.database.read() as session:
            # A draft takes what its classifier recorded. Computed again on other hardware, a flag could differ.
            classified = results.classified_for(session, claimed) if claimed.classifier else None
            pruned_flags = [] if claimed.is_first else result_queries.pruned_flags(session, claimed)
            parked_for = transitions.cause_of_parking(session, claimed) if claimed.deaths >= MAX_DEATHS else None
        precision = classified.precision if classified else self.settings.precision
        heat_maps, disabled = self.settings.heat_maps, (classified or claimed).disabled_findings
        with self.cache.running(claimed.bundle, claimed.classifier, precision, heat_maps, disabled) as pipeline:
            with timing.timed("open"):
                images = [self.journal.folder.open_input(sha256) for sha256 in claimed.inputs]
            known = _known_readings(pipeline, images, claimed, classified, parked_for)
            reading = pipeline.run(images, known, pruned_flags=pruned_flags)
        provenance = provenance_of(pipeline, reading, claimed.inputs)
        if classified:
            provenance = provenance.model_copy(update={"precision": precision})
        commit(self.journal, claimed, reading, provenance)


def _known_readings(
    pipeline: Pipeline, images: Images, job: Job, classified: Provenance | None, parked_for: str | None
) -> Sequence[ImageReading] | None:
    """The readings that need no run of the classifier: a parked job's failures, or a draft's recorded scores."""
    headers = [header for header, _ in images]
    if job.deaths >= MAX_DEATHS:
        parked = UnreadableError(f"parked after {job.deaths} tries: {parked_for}")
        return [unread(header, parked) for header in headers]
    if classified:
        return readings_in(classified, pipeline.classifier.manifest, headers)
    return None
