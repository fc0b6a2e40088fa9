"""Studies that we have asked the PACS for. They come by C-STORE like any other, and only this tells them apart."""

from dataclasses import replace
from datetime import timedelta

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from worker.db.tables import Pull, now
from worker.routing.router import BACKGROUND_PRIORITY, RouteDecision

_UNDER_WAY = select(Pull).where(Pull.study_uid == bindparam("uid"), Pull.until > bindparam("now"))


def expect(session: Session, study_uid: str, send: bool, period: timedelta) -> None:
    session.execute(delete(Pull).where((Pull.study_uid == study_uid) | (Pull.until < now())))
    session.add(Pull(study_uid=study_uid, send=send, until=now() + period))


def under_way(session: Session, study_uid: str) -> Pull | None:
    return session.scalar(_UNDER_WAY, {"uid": study_uid, "now": now()})


def order_for(pull: Pull, routed: RouteDecision) -> RouteDecision:
    """A pulled study waits behind live work, and its result is sent only if the operator asked for that."""
    return replace(routed, priority=BACKGROUND_PRIORITY, destinations=routed.destinations if pull.send else {})
