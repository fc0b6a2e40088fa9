"""What time alone brings about: quiet studies close, leases run out, and unrouted objects expire."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from worker.data_folder import DataFolder
from worker.ledger import instances, jobs, studies
from worker.ledger.database import Ledger
from worker.ledger.tables import now

_BATCH = 100
_HOLD = timedelta(seconds=2)
"""Well over a tick, so that another listener on the same ledger never sees a held study as quiet."""


@dataclass(frozen=True)
class Scheduler:
    ledger: Ledger
    folder: DataFolder
    settings_sha256: str
    unrouted_life: timedelta
    arriving: Callable[[], set[int]]

    def tick(self) -> None:
        arriving = self.arriving()
        with self.ledger.read() as session:
            if not (arriving or session.scalar(studies.quiet(1)) or session.scalar(jobs.overdue().limit(1))):
                return
        with self.ledger.write() as session:
            studies.hold_open(session, self.arriving(), now() + _HOLD)
            for study in session.scalars(studies.quiet(_BATCH)).all():
                studies.close(session, study, self.settings_sha256)
            for job in session.scalars(jobs.overdue()).all():
                jobs.take_back(session, job, "its worker died or passed the time limit")

    def expire(self) -> bool:
        """True if there may be more."""
        with self.ledger.write() as session:
            expired = instances.expire(session, now() - self.unrouted_life, _BATCH)
            for sha256 in expired:
                self.folder.instance(sha256).unlink(missing_ok=True)
        return len(expired) == _BATCH
