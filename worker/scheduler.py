"""What time alone brings about: quiet studies close, leases run out, and unrouted objects expire."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from worker.custody import Custody, Files
from worker.ledger import instances, jobs, leases, replays, studies
from worker.ledger.database import Ledger
from worker.ledger.tables import Job, Rerun, Study, now
from worker.logs import describe

log = logging.getLogger(__name__)

_BATCH = 100
RETRY = timedelta(seconds=10)
"""After a study could not be closed."""
_HOLD = timedelta(seconds=2)
"""Well over a tick, so that another listener on the same ledger never sees a held study as quiet."""


@dataclass(frozen=True)
class Scheduler:
    custody: Custody
    settings_sha256: str
    unrouted_life: timedelta
    arriving: Callable[[], set[int]]
    outlets: Mapping[str, list[str]]
    """For each destination, the kinds of object that it takes."""

    def tick(self) -> None:
        ledger, arriving = self.custody.ledger, self.arriving()
        with ledger.read() as session:
            due = arriving or session.scalar(studies.quiet(1))
        if due:
            with ledger.write() as session:
                studies.hold_open(session, self.arriving(), now() + _HOLD)
                for study in session.scalars(studies.quiet(_BATCH)).all():
                    self._close(session, study)
        requeue_lapsed(ledger)

    def _close(self, session: Session, study: Study) -> None:
        """A study that cannot be closed stays open, where its age shows it, and holds up no other."""
        try:
            with session.begin_nested():
                studies.close(session, study, self.settings_sha256, self.outlets)
        except OperationalError:
            raise
        except Exception as error:
            log.error("study %s cannot be scheduled: %s", study.study_uid, describe(error))
            study.quiet_at = now() + RETRY

    def expire(self) -> bool:
        """True if there may be more."""
        with self.custody.ledger.write() as session:
            if expired := instances.expire(session, now() - self.unrouted_life, _BATCH):
                self.custody.discard(Files(expired))
        self.custody.sweep()
        return len(expired) == _BATCH


def requeue_lapsed(ledger: Ledger) -> None:
    with ledger.read() as session:
        if not (session.scalar(leases.overdue(Job)) or session.scalar(leases.overdue(Rerun))):
            return
    with ledger.write() as session:
        for job in session.scalars(leases.overdue(Job)).all():
            jobs.take_back(session, job, leases.LAPSED)
        for rerun in session.scalars(leases.overdue(Rerun)).all():
            replays.take_back(session, rerun, leases.LAPSED)
