"""The scheduler: it closes quiet studies into jobs, and expires objects that no route took."""

import logging
import time
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.db.database import OUTAGES
from worker.db.tables import Study, now
from worker.intake.holding import MARGIN, Holder
from worker.intake.records import instances, studies
from worker.intake.reloading.in_force import InForce
from worker.logs import describe
from worker.loops import TICK_SECONDS
from worker.storage.journal import Files, Journal

log = logging.getLogger(__name__)

_BATCH = 100
RETRY = timedelta(seconds=10)
"""The wait after a study could not be closed."""
_LOOK_AGAIN = timedelta(seconds=TICK_SECONDS)
_OPEN = select(Study.id, Study.study_uid, Study.quiet_at).where(Study.is_open()).order_by(Study.quiet_at).limit(_BATCH)


@dataclass(frozen=True)
class Scheduler:
    """The steps of intake that time alone brings about."""

    journal: Journal
    in_force: InForce
    unrouted_life: timedelta
    arriving: Callable[[], Set[int | str]]
    """Gives the studies that an object may be arriving for, each by its id or by its Study Instance UID."""
    _since: dict[str, float] = field(default_factory=dict)
    """For the UID of each study that is arriving, when that was first seen."""

    @cached_property
    def _holder(self) -> Holder:
        return Holder(self.journal.database)

    def tick(self) -> timedelta | None:
        """Close the studies that are quiet, and hold open those that are still arriving.

        Returns the time until that is needed again, unless no study is open.
        """
        arriving = self._hold_arriving()
        with self.journal.database.read() as session:
            open_studies = session.execute(_OPEN).all()
        waits = [_LOOK_AGAIN] if arriving else []
        for number, study_uid, quiet_at in open_studies:
            if quiet_at and (left := quiet_at - now()) > timedelta(0):
                # Near the end of a quiet time, we must notice in time that another object has begun to arrive.
                waits.append(left - MARGIN if left > MARGIN else min(left, _LOOK_AGAIN))
                break
            if study_uid not in arriving:
                self._close(number, study_uid)
        else:
            if len(open_studies) == _BATCH:
                waits.append(timedelta(0))
        return min(waits, default=None)

    def _hold_arriving(self) -> set[str]:
        """Returns the UIDs of the studies that are arriving. Most are done in a moment, and need no hold."""
        arriving, moment = self._holder.uids_of(self.arriving()), time.monotonic()
        since = {uid: self._since.get(uid, moment) for uid in arriving}
        self._since.clear()
        self._since.update(since)
        self._holder.hold([uid for uid in arriving if moment - since[uid] >= _LOOK_AGAIN.total_seconds()])
        return arriving

    def _close(self, number: int, study_uid: str | None) -> None:
        """Close one study. If that fails, it stays open, where its age shows it, and holds up no other."""
        database = self.journal.database
        try:
            with database.write_studies(study_uid) as session:
                if study := _if_quiet(session, number):
                    studies.close(session, study, self.in_force.configuration)
        except OUTAGES:
            raise
        except Exception as error:
            log.error("study %s cannot be scheduled: %s", study_uid, describe(error))
            with database.write_studies(study_uid) as session:
                if study := _if_quiet(session, number):
                    study.quiet_at = now() + RETRY

    def expire(self) -> bool:
        """Delete a batch of unrouted objects that are past their time. Returns True if there may be more."""
        with self.journal.database.write() as session:
            if expired := instances.expire(session, now() - self.unrouted_life, _BATCH):
                self.journal.discard(Files(expired))
        self.journal.sweep()
        return len(expired) == _BATCH


def _if_quiet(session: Session, number: int) -> Study | None:
    """The study, unless it has been closed or has got another object while its lock was waited for."""
    study = session.get_one(Study, number)
    return study if study.quiet_at and study.quiet_at <= now() else None
