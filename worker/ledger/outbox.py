"""What is still to be sent. A row leaves the outbox only when it is delivered or cancelled."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from worker.ledger import audit
from worker.ledger.states import UNDELIVERED, DeliveryStatus
from worker.ledger.tables import Delivery, Result, now

_MAX_BACK_OFF_SECONDS = 60


def add(session: Session, result: Result, destinations: Iterable[str]) -> None:
    session.add_all(
        Delivery(
            result=result,
            destination=destination,
            sop_class_uid=document["sop_class_uid"],
            sop_instance_uid=document["sop_instance_uid"],
            sha256=document["sha256"],
            status=DeliveryStatus.PENDING,
        )
        for destination in dict.fromkeys(destinations)
        for document in result.documents
    )


def due(destination: str, limit: int) -> Select[Delivery]:
    pending = select(Delivery).where(Delivery.status == DeliveryStatus.PENDING, Delivery.destination == destination)
    return pending.where(Delivery.due_at <= now()).order_by(Delivery.due_at, Delivery.id).limit(limit)


def claim(session: Session, delivery_id: int, seconds: float) -> bool:
    """Call just before sending. False if the row has been cancelled, or another sender has it."""
    delivery = session.get_one(Delivery, delivery_id)
    if delivery.status != DeliveryStatus.PENDING or delivery.due_at > now():
        return False
    delivery.due_at = now() + timedelta(seconds=seconds)
    delivery.attempts += 1
    return True


def delivered(session: Session, delivery_id: int, answer: str) -> None:
    delivery = session.get_one(Delivery, delivery_id)
    delivery.status, delivery.error = DeliveryStatus.DELIVERED, None
    _record(session, "delivered", delivery, answer=answer)


def failed(session: Session, delivery_id: int, error: str, park: bool = False) -> None:
    """Note the cause, and put the row off for longer each time that it has been sent in vain."""
    delivery = session.get_one(Delivery, delivery_id)
    if delivery.status == DeliveryStatus.PENDING:
        if park or delivery.error != error:
            _record(session, "parked" if park else "undelivered", delivery, reason=error)
        delivery.status = DeliveryStatus.PARKED if park else DeliveryStatus.PENDING
        delivery.error = error
        delivery.due_at = now() + timedelta(seconds=back_off(delivery.attempts))


def back_off(failures: int) -> float:
    return float(min(2 ** min(failures - 1, 10), _MAX_BACK_OFF_SECONDS))


def cancel(session: Session, result: Result, reason: str) -> int:
    unsent = [delivery for delivery in of_result(session, result) if delivery.status in UNDELIVERED]
    for delivery in unsent:
        delivery.status = DeliveryStatus.CANCELLED
        _record(session, "cancelled", delivery, reason=reason)
    return len(unsent)


def possibly_sent(session: Session, result: Result) -> dict[str, list[str]]:
    """For each destination, the UIDs that it has or may have: an attempt can arrive and its answer be lost."""
    sent = defaultdict(list)
    for delivery in of_result(session, result):
        if delivery.attempts:
            sent[delivery.destination].append(delivery.sop_instance_uid)
    return sent


def of_result(session: Session, result: Result) -> list[Delivery]:
    return list(session.scalars(select(Delivery).where(Delivery.result == result).order_by(Delivery.id)))


def _record(session: Session, kind: str, delivery: Delivery, **details: object) -> None:
    job = delivery.result.job
    audit.record(
        session,
        kind,
        job.study,
        job=job.id,
        destination=delivery.destination,
        sop_instance_uid=delivery.sop_instance_uid,
        sha256=delivery.sha256,
        **details,
    )
