"""What is still to be sent. A row leaves the outbox only when it is delivered or cancelled."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta

from sqlalchemy import Select, select, text
from sqlalchemy.orm import Session

from dicom_node.results.kinds import ObjectKind
from dicom_node.results.recasting import recast_reference
from dicom_node.results.report import Reference
from worker.audit import chain
from worker.db.states import UNDELIVERED, DeliveryStatus
from worker.db.tables import Delivery, Result, now
from worker.delivery.destinations import current_name

MAX_BACK_OFF_SECONDS = 60
MAX_REFUSALS = 10


def add(session: Session, result: Result, destinations: Mapping[str, Collection[str]]) -> None:
    """The kinds of object that each destination takes. One that already has rows of this result gets no more."""
    served = {delivery.destination for delivery in of_result(session, result)}
    named = {current_name(session, ordered): kinds for ordered, kinds in destinations.items()}
    for destination, kinds in named.items():
        for document in result.documents:
            if destination and destination not in served and document["kind"] in kinds:
                add_one(session, result, destination, document)


def add_one(session: Session, result: Result, destination: str, document: Mapping[str, str]) -> None:
    terms = {"destination": destination, "priority": result.job.priority, "status": DeliveryStatus.PENDING}
    session.add(Delivery(result=result, **terms, **document))


def any_pending(session: Session) -> bool:
    """Asked many times a second while there is nothing to do, so it is kept cheap."""
    return session.scalar(text("SELECT 1 FROM outbox WHERE status = 'pending' LIMIT 1")) is not None


def has_rows_for(session: Session, destination: str) -> bool:
    return session.scalar(select(Delivery.id).where(Delivery.destination == destination).limit(1)) is not None


def due(destination: str, limit: int, last_kinds: Collection[str] = ()) -> Select[Delivery]:
    """What is to be sent next: the most urgent first, and of those, the kinds in `last_kinds` last."""
    put_last = [Delivery.kind.in_(last_kinds)] if last_kinds else []
    return _due(destination).order_by(Delivery.priority, *put_last, Delivery.due_at, Delivery.id).limit(limit)


def is_overtaken(session: Session, delivery: Delivery) -> bool:
    """Whether a more urgent object is due at the same destination."""
    return session.scalar(_due(delivery.destination).where(Delivery.priority < delivery.priority).limit(1)) is not None


def _due(destination: str) -> Select[Delivery]:
    pending = select(Delivery).where(Delivery.status == DeliveryStatus.PENDING, Delivery.destination == destination)
    return pending.where(Delivery.due_at <= now())


def claim(session: Session, delivery_id: int, sop_class: str, seconds: float) -> bool:
    """Call just before sending. False if the row has been cancelled, or another sender has it."""
    delivery = session.get_one(Delivery, delivery_id)
    if delivery.status != DeliveryStatus.PENDING or delivery.due_at > now():
        return False
    delivery.due_at = now() + timedelta(seconds=seconds)
    delivery.attempts += 1
    delivery.sent_as = [*(other for other in delivery.sent_as if other != sop_class), sop_class]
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


def count_refusal(session: Session, delivery_id: int, no_room: bool) -> bool:
    """Count a failure against the object, if the destination takes others. True once it is time to park it.

    The newest result that was tried there shows whether it does. If that is the object's own result, a destination
    that says it has `no_room` may just have filled up.
    """
    delivery = session.get_one(Delivery, delivery_id)
    tried = select(Delivery.result_id).where(Delivery.destination == delivery.destination, Delivery.attempts > 0)
    newest = session.scalar(tried.order_by(Delivery.result_id.desc()).limit(1))
    taken = session.scalar(tried.where(Delivery.result_id == newest, Delivery.status == DeliveryStatus.DELIVERED))
    if taken and not (no_room and newest == delivery.result_id):
        delivery.refusals += 1
    return delivery.refusals >= MAX_REFUSALS


def back_off(failures: int) -> float:
    return float(min(2 ** min(failures - 1, 10), MAX_BACK_OFF_SECONDS))


def cancel(session: Session, result: Result, reason: str, notes_too: bool = False) -> int:
    rows = (delivery for delivery in of_result(session, result) if notes_too or delivery.kind != ObjectKind.REJECTION)
    unsent = [delivery for delivery in rows if delivery.status in UNDELIVERED]
    return _cancel(session, unsent, reason)


def cancel_for(session: Session, destination: str, reason: str) -> int:
    unsent = select(Delivery).where(Delivery.status.in_(UNDELIVERED), Delivery.destination == destination)
    return _cancel(session, session.scalars(unsent).all(), reason)


def _cancel(session: Session, unsent: Collection[Delivery], reason: str) -> int:
    for delivery in unsent:
        delivery.status = DeliveryStatus.CANCELLED
        _record(session, "cancelled", delivery, reason=reason)
    return len(unsent)


def possibly_held(session: Session, result: Result, without: Collection[str] = ()) -> dict[str, list[Reference]]:
    """For each destination, the objects that it has or may have: an attempt can arrive and its answer be lost.

    Rejection notes are left out, and so are the kinds in `without`.
    """
    held = defaultdict(list)
    for delivery in of_result(session, result):
        for sop_class in delivery.sent_as if delivery.kind not in (ObjectKind.REJECTION, *without) else ():
            held[delivery.destination].append(sent_reference(delivery, sop_class))
    return held


def possibly_sent(session: Session, result: Result) -> dict[str, list[str]]:
    return {name: [one.sop_instance_uid for one in held] for name, held in possibly_held(session, result).items()}


def sent_reference(delivery: Delivery, sop_class: str) -> Reference:
    return recast_reference(
        Reference(delivery.sop_class_uid, delivery.sop_instance_uid, delivery.series_uid), sop_class
    )


def of_result(session: Session, result: Result) -> list[Delivery]:
    return list(session.scalars(select(Delivery).where(Delivery.result == result).order_by(Delivery.id)))


def _record(session: Session, kind: str, delivery: Delivery, **details: object) -> None:
    job, sent = delivery.result.job, sent_reference(delivery, [delivery.sop_class_uid, *delivery.sent_as][-1])
    chain.record(
        session,
        kind,
        job.study,
        job=job.id,
        destination=delivery.destination,
        sop_class_uid=sent.sop_class_uid,
        sop_instance_uid=sent.sop_instance_uid,
        sha256=delivery.sha256,
        **details,
    )
