"""Studies that we have asked the PACS for. They come by C-STORE like any other, and only this tells them apart."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from worker.ledger.tables import Pull, now
from worker.router import Order

PRIORITY = 10
"""Behind any that a route can give."""
_UNDER_WAY = select(Pull.send).where(Pull.study_uid == bindparam("uid"), Pull.until > bindparam("now"))


def expect(session: Session, study_uid: str, send: bool, period: timedelta) -> None:
    session.execute(delete(Pull).where((Pull.study_uid == study_uid) | (Pull.until < now())))
    session.add(Pull(study_uid=study_uid, send=send, until=now() + period))


def orders_for(session: Session, study_uid: str | None, routed: Mapping[str, Order]) -> dict[str, Order] | None:
    """None unless the study is being pulled."""
    if (send := session.connection().scalar(_UNDER_WAY, {"uid": study_uid, "now": now()})) is None:
        return None
    return {
        model: replace(one, priority=PRIORITY, destinations=one.destinations if send else {})
        for model, one in routed.items()
    }
