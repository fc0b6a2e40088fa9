"""The order of the messages about one study, which keeps a correction behind the message that it corrects.

The messages of one topic go to a destination one at a time, oldest first. One that is refused holds up no other, and is
cancelled once a later one has corrected it.
"""

from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import bindparam, exists, select, tuple_
from sqlalchemy.orm import Session, aliased

from models.bundle import registry
from worker.db.states import DeliveryStatus
from worker.db.tables import Delivery, Job, Result, UtcTime, now

_SENDING = timedelta(seconds=60)
"""Longer than any exchange with a receiver can last."""

_other = aliased(Delivery)
_on_its_way = _other.sending_until.between(
    bindparam("earliest", callable_=lambda: now(), type_=UtcTime),
    # A time further ahead was set before the clock was put back.
    bindparam("latest", callable_=lambda: now() + 2 * _SENDING, type_=UtcTime),
)
_goes_first = (
    (tuple_(_other.result_id, _other.id) < tuple_(Delivery.result_id, Delivery.id))
    & (_other.status.concat("") == DeliveryStatus.PENDING)  # The "" keeps SQLite on the index of topics.
    & ~_other.turned_down
)
HAS_ITS_TURN = Delivery.topic.is_(None) | ~exists().where(
    _other.topic == Delivery.topic, _other.destination == Delivery.destination, _on_its_way | _goes_first
)
"""The condition for outbox rows that wait for no other. A DICOM object never does."""


def topic_of(job: Job) -> str:
    """The topic of a job's messages. A draft has that of its classifier.

    Two patients under one Study Instance UID share it, so that the wrong patient's report is taken back first.
    """
    model = job.deployment.model
    return f"{job.study.study_uid} {registry.task(model).classifier or model}"


def has_its_turn(session: Session, message: Delivery) -> bool:
    """Whether the message waits for no other."""
    return session.scalar(select(Delivery.id).where(Delivery.id == message.id, HAS_ITS_TURN)) is not None


def history(session: Session, job: Job, destination: str) -> list[Delivery]:
    """The messages for one destination about a job's topic and patient, in the order in which they go."""
    query = select(Delivery).where(Delivery.topic == topic_of(job), Delivery.destination == destination)
    found = session.scalars(query.join(Result).join(Job).where(Job.study_id == job.study_id))
    return sorted(found, key=lambda message: (message.result_id, message.id))


def around(session: Session, message: Delivery) -> tuple[list[Delivery], list[Delivery]]:
    """The messages of its history that go before a message, and those that go after it."""
    messages = history(session, message.result.job, message.destination)
    place = messages.index(message)
    return messages[:place], messages[place + 1 :]


def told(messages: Iterable[Delivery]) -> list[Delivery]:
    """Those of the messages that gave a result, and that the receiver has or may have."""
    return [message for message in messages if message.sent_as and not message.withdraws]


def is_outdated(session: Session, message: Delivery) -> bool:
    """Whether the receiver may have a later message, which this one would undo."""
    later = told(around(session, message)[1])
    return any(one.series_uid == message.series_uid or not message.withdraws for one in later)


def begin_attempt(message: Delivery) -> None:
    """Note that a message is on its way. From now on, the receiver may have it."""
    message.sending_until, message.turned_down = now() + _SENDING, False
    message.sent_as = [*message.sent_as[:1], message.kind]


def end_attempt(message: Delivery, may_have_it: bool, turned_down: bool = False) -> None:
    """Note how an attempt ended. If the message surely did not arrive, nothing will have to correct this attempt."""
    message.sending_until, message.turned_down = None, turned_down
    message.sent_as = message.sent_as[:1] if may_have_it else message.sent_as[:-1]
