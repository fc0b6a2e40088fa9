"""The outbox: a row for each object or message, and destination. A row waits until it is delivered or cancelled."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session, joinedload

from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.common import ResultObject
from dicom_node.results.recasting import recast_reference
from dicom_node.results.report import Reference
from models.bundle import registry
from worker.audit import chain, events
from worker.db import result_queries
from worker.db.states import UNDELIVERED, DeliveryStatus, JobStatus
from worker.db.tables import NOW, Delivery, Job, Result, now
from worker.delivery.destinations import asks_for, current_name
from worker.delivery.messages import order
from worker.routing.deployments import Deployment
from worker.settings.destinations import MessageKind

MAX_BACK_OFF_SECONDS = 60
MAX_REFUSALS = 10
_REPLACED = "a newer result replaces it"
_CONTROL_ID_LENGTH = 20
"""The most that HL7 v2.5.1 allows in MSH-10."""

# Every result asks these, and building a statement takes longer than running it.
_PENDING = (Delivery.status == DeliveryStatus.PENDING) & (Delivery.destination == bindparam("destination"))
_DUE = _PENDING & (Delivery.due_at <= NOW) & order.HAS_ITS_TURN
_NEXT_DUE = select(func.min(Delivery.due_at)).where(_PENDING)
_OVERTAKING = select(Delivery.id).where(_DUE, Delivery.priority < bindparam("priority")).limit(1)
_OF_RESULT = select(Delivery).where(Delivery.result_id == bindparam("result")).order_by(Delivery.id)
_WITH_STUDY = joinedload(Delivery.result).joinedload(Result.job).joinedload(Job.study)
_BY_ID = select(Delivery).where(Delivery.id == bindparam("id"))
_BY_ID_WITH_STUDY = _BY_ID.options(_WITH_STUDY)
_NEXT = (
    select(Delivery)
    .where(_DUE)
    .order_by(Delivery.priority, Delivery.kind.in_(bindparam("last_kinds")), Delivery.due_at, Delivery.id)
    .limit(bindparam("limit"))
    .options(_WITH_STUDY)
)


def entry_for(made: ResultObject) -> dict[str, str]:
    """How a result and the outbox list one DICOM object: its kind, its SHA-256 and its UIDs."""
    return {"kind": made.kind, "sha256": hashlib.sha256(made.content).hexdigest(), **asdict(made.reference)}


def add(session: Session, result: Result, destinations: Mapping[str, Collection[str]]) -> None:
    """Queue a result for destinations, with the kinds of object that each takes.

    One that has rows of it already gets no more. One with `when_flagged` gets it only if it has such a flag, or
    corrects a result that went there.
    """
    if result.job.trial:
        return
    flagged = [finding["label"] for finding in result.findings if finding["flagged"]]
    if result.replaces_id:
        flagged += result_queries.pruned_flags(session, result.job)
    served = {delivery.destination for delivery in of_result(session, result)}
    named = {current_name(session, ordered): kinds for ordered, kinds in destinations.items()}
    for destination, kinds in named.items():
        if destination is None or destination in served:
            continue
        wanted = asks_for(session, destination, flagged)
        if message_kind := next((kind for kind in MessageKind if kind in kinds), None):
            _add_message(session, result, destination, message_kind, wanted, bool(flagged))
        elif wanted or _had_earlier(session, result, destination):
            for entry in result.objects:
                if entry["kind"] in kinds and result.holds(entry["sop_class_uid"]):
                    add_one(session, result, destination, entry)


def _had_earlier(session: Session, result: Result, destination: str) -> bool:
    """Whether the destination may hold another result of the same study and deployment."""
    results = result_queries.history(session, result.job.study_id, result.job.deployment)
    return any(destination in possibly_held(session, other) for other in results if other is not result)


def _add_message(session: Session, result: Result, destination: str, kind: str, wanted: bool, flags: bool) -> None:
    """Queue a result's message, in place of the unsent ones before it."""
    if _is_left_to_classifier(session, result, destination):
        return
    earlier = order.history(session, result.job, destination)
    if any(one.result_id > result.id for one in earlier):  # An old draft that is sent again.
        return
    _cancel(session, [one for one in earlier if one.status in UNDELIVERED and not one.withdraws], _REPLACED)
    if wanted or order.told(earlier):
        _new_message(session, result, destination, kind, can_wait=not flags)


def _is_left_to_classifier(session: Session, result: Result, destination: str) -> bool:
    """Whether the result is a draft whose classifier reports to the destination. A draft has the same flags."""
    task = registry.task(result.job.deployment.model).classifier
    classified = result_queries.latest(session, result.job.study_id, Deployment(task)) if task else None
    if classified is None or (classified.job.status == JobStatus.FAILED and result.findings):
        return False
    served = {current_name(session, name) for name in classified.job.destinations}
    return destination in served.union(delivery.destination for delivery in of_result(session, classified))


def _new_message(
    session: Session, result: Result, destination: str, kind: str, withdraws: bool = False, can_wait: bool = False
) -> None:
    """Queue a message. One that `can_wait` goes behind the others of its job's priority."""
    control_id = secrets.token_hex(_CONTROL_ID_LENGTH // 2).upper()
    entry = {"kind": kind, "sop_class_uid": kind, "sop_instance_uid": control_id, "sha256": ""}
    message = add_one(session, result, destination, entry)
    message.topic, message.withdraws = order.topic_of(result.job), withdraws
    message.priority = 2 * message.priority + can_wait


def withdraw_messages(session: Session, result: Result) -> None:
    """Queue a withdrawal for each destination that may have been told of a withdrawn result, or of one before it."""
    for destination in sorted({delivery.destination for delivery in of_result(session, result) if delivery.topic}):
        told = order.told(order.history(session, result.job, destination))
        if told and told[-1].result_id <= result.id and current_name(session, destination):
            take_back(session, told[-1])


def take_back(session: Session, message: Delivery) -> None:
    """Queue the withdrawal of the report that a message gave, unless there is one already."""
    if not any(one.withdraws and one.status != DeliveryStatus.CANCELLED for one in order.around(session, message)[1]):
        _new_message(session, message.result, message.destination, message.kind, withdraws=True)


def add_one(session: Session, result: Result, destination: str, entry: Mapping[str, str]) -> Delivery:
    """Queue one object or message for one destination."""
    priority = result.job.priority
    row = Delivery(result=result, destination=destination, priority=priority, status=DeliveryStatus.PENDING, **entry)
    session.add(row)
    return row


def next_due_at(session: Session, destination: str) -> datetime | None:
    """When the first of a destination's pending rows is due. None if it has none."""
    return session.connection().scalar(_NEXT_DUE, {"destination": destination})


def has_rows_for(session: Session, destination: str) -> bool:
    """Whether anything was ever queued for a destination of this name."""
    return session.scalar(select(Delivery.id).where(Delivery.destination == destination).limit(1)) is not None


def due(session: Session, destination: str, limit: int, last_kinds: Collection[str] = ()) -> list[Delivery]:
    """What is to be sent next: the most urgent first, and among those, the kinds in `last_kinds` last."""
    return list(session.scalars(_NEXT, {"destination": destination, "limit": limit, "last_kinds": list(last_kinds)}))


def is_overtaken(session: Session, delivery: Delivery) -> bool:
    """Whether a more urgent object is due at the same destination."""
    wanted = {"destination": delivery.destination, "priority": delivery.priority}
    return session.connection().scalar(_OVERTAKING, wanted) is not None


def claim(session: Session, delivery_id: int, sop_class: str, seconds: float) -> bool:
    """Reserve a row just before it is sent. Returns False if it has been cancelled, or another sender has it."""
    delivery = session.scalars(_BY_ID, {"id": delivery_id}).one()
    if delivery.status != DeliveryStatus.PENDING or delivery.due_at > now():
        return False
    if delivery.topic is None:
        delivery.sent_as = [*(other for other in delivery.sent_as if other != sop_class), sop_class]
    elif not order.has_its_turn(session, delivery):
        return False
    elif order.is_outdated(session, delivery):
        cancel_one(session, delivery, "a later message has corrected it")
        return False
    else:
        order.begin_attempt(delivery)
    delivery.due_at = now() + timedelta(seconds=seconds)
    delivery.attempts += 1
    return True


def delivered(session: Session, delivery_id: int, answer: str, awaits_commitment: bool = False) -> None:
    """Record that the destination has taken the object or message."""
    delivery = session.scalars(_BY_ID_WITH_STUDY, {"id": delivery_id}).one()
    delivery.status, delivery.error = DeliveryStatus.DELIVERED, None
    if delivery.topic:
        order.end_attempt(delivery, may_have_it=True)
    if awaits_commitment:
        delivery.uncommitted_since, delivery.silences, delivery.ask_at = now(), 0, None
    _record(session, "delivered", delivery, answer=answer)


def failed(session: Session, delivery_id: int, error: str, park: bool = False) -> None:
    """Record why an object was not delivered. It is parked, or it waits for longer after each failed attempt."""
    delivery = session.get_one(Delivery, delivery_id)
    if delivery.status == DeliveryStatus.PENDING:
        if park or delivery.error != error:
            _record(session, "parked" if park else "undelivered", delivery, reason=error)
        delivery.status = DeliveryStatus.PARKED if park else DeliveryStatus.PENDING
        delivery.error = error
        delivery.due_at = now() + timedelta(seconds=back_off(delivery.attempts))


def count_refusal(session: Session, delivery_id: int, no_room: bool) -> bool:
    """Count a failure against the object, if the destination is taking others. Returns True once it must be parked.

    The newest result that was tried there shows whether the destination takes others. If that is the object's own
    result, a destination that says it has `no_room` may just have filled up, so the failure is not counted.
    """
    delivery = session.get_one(Delivery, delivery_id)
    tried = select(Delivery.result_id).where(Delivery.destination == delivery.destination, Delivery.attempts > 0)
    newest = session.scalar(tried.order_by(Delivery.result_id.desc()).limit(1))
    taken = session.scalar(tried.where(Delivery.result_id == newest, Delivery.status == DeliveryStatus.DELIVERED))
    if taken and not (no_room and newest == delivery.result_id):
        delivery.refusals += 1
    return delivery.refusals >= MAX_REFUSALS


def back_off(failures: int) -> float:
    """The seconds to wait after so many failures in a row."""
    return float(min(2 ** min(failures - 1, 10), MAX_BACK_OFF_SECONDS))


def cancel(session: Session, result: Result, reason: str, notes_too: bool = False) -> int:
    """Cancel a result's undelivered objects, and return how many there were.

    Its rejection notes and withdrawals stay, unless `notes_too`.
    """
    rows = (delivery for delivery in of_result(session, result) if notes_too or not retracts(delivery))
    unsent = [delivery for delivery in rows if delivery.status in UNDELIVERED]
    return _cancel(session, unsent, reason)


def cancel_for(session: Session, destination: str, reason: str) -> int:
    """Cancel all undelivered objects of one destination, and return how many there were."""
    unsent = select(Delivery).where(Delivery.status.in_(UNDELIVERED), Delivery.destination == destination)
    return _cancel(session, session.scalars(unsent).all(), reason)


def cancel_one(session: Session, delivery: Delivery, reason: str) -> None:
    """Cancel one undelivered row."""
    delivery.status, delivery.uncommitted_since = DeliveryStatus.CANCELLED, None
    _record(session, "cancelled", delivery, reason=reason)


def retracts(delivery: Delivery) -> bool:
    """Whether a row takes a result back: it is a rejection note, or a message of withdrawal."""
    return delivery.kind == ObjectKind.REJECTION or delivery.withdraws


def has_rejection_notes(result: Result) -> bool:
    """Whether rejection notes have been made for a result. Its `notes` list its messages too."""
    return any(entry["kind"] == ObjectKind.REJECTION for entry in result.notes)


def _cancel(session: Session, unsent: Collection[Delivery], reason: str) -> int:
    for delivery in unsent:
        cancel_one(session, delivery, reason)
    return len(unsent)


def possibly_held(session: Session, result: Result, without: Collection[str] = ()) -> dict[str, list[Reference]]:
    """For each destination, the objects that it has or may have: an object can arrive and its answer be lost.

    Messages and rejection notes are left out, and so are the kinds in `without`.
    """
    held = defaultdict(list)
    for delivery in of_result(session, result):
        if delivery.topic or retracts(delivery) or delivery.kind in without:
            continue
        for sop_class in delivery.sent_as:
            held[delivery.destination].append(sent_reference(delivery, sop_class))
    return held


def possibly_sent(session: Session, result: Result) -> dict[str, list[str]]:
    """For each destination, the UIDs of the objects that it has or may have, or the control IDs of messages."""
    sent = {name: [one.sop_instance_uid for one in held] for name, held in possibly_held(session, result).items()}
    for message in order.told(delivery for delivery in of_result(session, result) if delivery.topic):
        sent.setdefault(message.destination, []).append(message.sop_instance_uid)
    return sent


def sent_reference(delivery: Delivery, sop_class: str | None = None) -> Reference:
    """The UIDs that an object has in a class. The default is the class in which it was last sent."""
    sop_class = sop_class or (delivery.sent_as[-1] if delivery.sent_as else delivery.sop_class_uid)
    return recast_reference(
        Reference(delivery.sop_class_uid, delivery.sop_instance_uid, delivery.series_uid), sop_class
    )


def of_result(session: Session, result: Result) -> list[Delivery]:
    """The outbox rows of a result, oldest first."""
    return list(session.scalars(_OF_RESULT, {"result": result.id}))


def _record(
    session: Session, kind: Literal["delivered", "undelivered", "parked", "cancelled"], delivery: Delivery, **why: str
) -> None:
    sent = sent_reference(delivery)
    event = events.DeliveryEvent(
        kind=kind,
        job=delivery.result.job_id,
        destination=delivery.destination,
        sop_class_uid=sent.sop_class_uid,
        sop_instance_uid=sent.sop_instance_uid,
        sha256=delivery.sha256,
        **why,
    )
    chain.append(session, delivery.result.job.study, event)
