"""Attempts that an outage of the database has cut short. The study is not at fault, so they count as no death.

Only the worker knows that it has lived through an outage. So it says that itself, once the database is back.
"""

from sqlalchemy.orm import Session

from worker.audit import chain, events
from worker.db.states import UNFINISHED
from worker.db.tables import Job, Work
from worker.jobs.queue import transitions

_POSTPONED = "the database could not be reached"
_NOT_COUNTED = "its lease ran out while the database could not be reached, which does not count as a try"


def settle(session: Session, claimed: Work) -> None:
    """Put the work back if its lease is still on it. If that has run out and was counted as a death, take that back."""
    work = session.get_one(type(claimed), claimed.id, with_for_update=True)
    if work.lease == claimed.lease:
        if isinstance(work, Job):
            transitions.postpone(session, work, _POSTPONED)
        else:
            work.postpone(work.reason or _POSTPONED)
    elif work.status in UNFINISHED and work.deaths == claimed.deaths + 1:
        work.deaths = claimed.deaths
        if isinstance(work, Job):
            work.reason = _NOT_COUNTED
            chain.append(session, work.study, events.JobPostponed(job=work.id, reason=_NOT_COUNTED))
