"""The studies that `wetread pull` has asked for.

They come by C-STORE like any other, and only these rows tell them apart.
"""

from dataclasses import replace
from datetime import timedelta

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from worker.db.tables import Pull, now
from worker.routing.router import BACKGROUND_PRIORITY, RouteDecision

_UNDER_WAY = select(Pull).where(Pull.study_uid == bindparam("uid"), Pull.until > bindparam("now"))


def expect(session: Session, study_uid: str, send: bool, period: timedelta) -> None:
    """Treat what arrives of a study as pulled, for this period from now."""
    session.execute(delete(Pull).where((Pull.study_uid == study_uid) | (Pull.until < now())))
    session.add(Pull(study_uid=study_uid, send=send, until=now() + period))


def under_way(session: Session, study_uid: str) -> Pull | None:
    """The study's pull, if one is under way."""
    return session.scalar(_UNDER_WAY, {"uid": study_uid, "now": now()})


def decision_for(pull: Pull, routed: RouteDecision) -> RouteDecision:
    """A route's decision, changed for a pulled study: it waits behind live work, and is sent only if the operator
    asked.
    """
    return replace(routed, priority=BACKGROUND_PRIORITY, destinations=routed.destinations if pull.send else {})
