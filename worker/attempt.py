"""One attempt at one live job."""

from dataclasses import dataclass

from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from dicom_node.errors import UnreadableError
from models.errors import ModelError
from worker.conclusion import conclude
from worker.custody import Custody
from worker.errors import DeviceError
from worker.ledger import jobs, leases, results
from worker.ledger.states import MAX_DEATHS
from worker.ledger.tables import Job, now
from worker.logs import describe
from worker.reading import read_images, stages
from worker.reading.outcomes import unread
from worker.reading.panel import Panel, StudyReading
from worker.reading.proof import Proof, proof_of, readings_in
from worker.settings.sections import WorkerSettings
from worker.shelf import Shelf


@dataclass(frozen=True)
class Attempts:
    custody: Custody
    shelf: Shelf
    settings: WorkerSettings

    def attempt(self, claimed: Job) -> None:
        stages.start(queued=max((now() - claimed.created_at).total_seconds(), 0))
        try:
            self._read(claimed)
        except Exception as error:  # One job's trouble must not end its batch.
            machine_at_fault = isinstance(
                error, OSError | ModelError | DeviceError | OperationalError | PoolTimeoutError
            )
            with self.custody.ledger.write() as session:
                if job := leases.still_held(session, claimed):
                    (jobs.postpone if machine_at_fault else jobs.take_back)(session, job, describe(error))

    def _read(self, claimed: Job) -> None:
        assert claimed.bundle is not None
        classified = self._classified(claimed)
        precision = classified["precision"] if classified else self.settings.precision
        with self.shelf.running(claimed.bundle, claimed.classifier, precision, self.settings.heat_maps) as panel:
            reading = self._read_with(panel, claimed, classified)
        proof = proof_of(panel, reading, claimed.inputs) | ({"precision": precision} if classified else {})
        conclude(self.custody, claimed, reading, proof)

    def _read_with(self, panel: Panel, claimed: Job, classified: Proof | None) -> StudyReading:
        with stages.timed("open"):
            images = [self.shelf.open(sha256) for sha256 in claimed.inputs]
        if claimed.deaths >= MAX_DEATHS:
            parked = UnreadableError(f"parked after {claimed.deaths} tries: {claimed.reason}")
            readings = [unread(header, parked) for header, _ in images]
        elif classified:
            readings = readings_in(classified, panel.reader.manifest, [header for header, _ in images])
        else:
            readings = read_images(panel.reader, images)
        return panel.sum_up(readings, images)

    def _classified(self, draft: Job) -> Proof | None:
        """A draft takes the scores that the classifier recorded. On other hardware, a flag could come out otherwise."""
        if draft.classifier is None:
            return None
        with self.custody.ledger.read() as session:
            return results.classified_for(session, draft)
