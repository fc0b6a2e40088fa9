"""The scheduler: it closes quiet studies into jobs, and expires objects that no route took."""

import logging
from collections.abc import Callable, Set
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from worker.db.tables import Study, now
from worker.intake.records import instances, studies
from worker.intake.reloading.in_force import InForce
from worker.logs import describe
from worker.storage.journal import Files, Journal

log = logging.getLogger(__name__)

_BATCH = 100
RETRY = timedelta(seconds=10)
"""The wait after a study could not be closed."""
_HOLD = timedelta(seconds=2)
"""How long a study is held open at a time. It is well over a tick, so that no other listener sees it as quiet."""


@dataclass(frozen=True)
class Scheduler:
    """The steps of intake that time alone brings about."""

    journal: Journal
    in_force: InForce
    unrouted_life: timedelta
    arriving: Callable[[], Set[int | str]]
    """Gives the studies that an object may be arriving for, each by its id or by its Study Instance UID."""

    def tick(self) -> None:
        """Hold open the studies that are still arriving, and close those that are quiet."""
        database, arriving = self.journal.database, self.arriving()
        with database.read() as session:
            due = arriving or session.scalar(studies.quiet(1))
        if due:
            with database.write() as session:
                studies.hold_open(session, self._arriving_ids(session), now() + _HOLD)
                for study in session.scalars(studies.quiet(_BATCH)).all():
                    self._close(session, study)

    def _arriving_ids(self, session: Session) -> set[int]:
        arriving = self.arriving()
        ids = {study for study in arriving if isinstance(study, int)}
        if uids := arriving - ids:
            ids.update(session.scalars(select(Study.id).where(Study.study_uid.in_(uids))))
        return ids

    def _close(self, session: Session, study: Study) -> None:
        """Close one study. If that fails, it stays open, where its age shows it, and holds up no other."""
        try:
            with session.begin_nested():
                studies.close(session, study, self.in_force.configuration)
        except OperationalError:
            raise
        except Exception as error:
            log.error("study %s cannot be scheduled: %s", study.study_uid, describe(error))
            study.quiet_at = now() + RETRY

    def expire(self) -> bool:
        """Delete a batch of unrouted objects that are past their time. Returns True if there may be more."""
        with self.journal.database.write() as session:
            if expired := instances.expire(session, now() - self.unrouted_life, _BATCH):
                self.journal.discard(Files(expired))
        self.journal.sweep()
        return len(expired) == _BATCH
