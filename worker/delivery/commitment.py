"""Storage Commitment: asking an archive, recording its answer, and sending again what it does not commit."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from pydicom.uid import generate_uid
from sqlalchemy import ColumnElement, Select, delete, func, select
from sqlalchemy.orm import Session

from dicom_node.errors import PeerError
from dicom_node.net.commitment import scu
from dicom_node.net.commitment.answers import CommitmentAnswer
from worker.audit import chain, events
from worker.db import result_queries
from worker.db.database import Database
from worker.db.states import DeliveryStatus
from worker.db.tables import CommitmentRequest, Delivery, Job, now
from worker.delivery import outbox
from worker.delivery.transports import peer_of
from worker.settings.destinations import Destination

log = logging.getLogger(__name__)

_BATCH = 200
_GATHER_SECONDS = 2
_LONGEST_WAIT = timedelta(days=1)
"""Between two requests for one object. Up to this, the wait doubles each time."""
_REQUEST_LIFE = timedelta(days=7)
"""For so long, a late answer to a request still counts."""


class Overdue(NamedTuple):
    """The objects on which one archive has been silent for too long."""

    objects: int
    oldest: datetime | None
    """When the first of them was delivered."""


def overdue(session: Session, destination: Destination) -> Overdue:
    """The objects that have waited for the archive's answer for longer than `commitment_minutes`."""
    query = select(func.count(), func.min(Delivery.uncommitted_since))
    late = Delivery.awaits_commitment(before=now() - timedelta(minutes=destination.commitment_minutes))
    return Overdue(*session.execute(query.where(late, _delivered_to(destination))).one())


@dataclass(frozen=True)
class CommitmentAnswers:
    """Records the archives' answers, on whichever association they come."""

    database: Database

    def expects(self, ae_title: str) -> bool:
        """Whether a node has been asked, and has not answered."""
        with self.database.read() as session:
            return session.scalar(select(CommitmentRequest.id).filter_by(ae_title=ae_title).limit(1)) is not None

    def keep(self, answer: CommitmentAnswer) -> None:
        """Add an answer to the audit chain. An object that it does not name goes on waiting.

        The Transaction UID is random, and only the archive was told it. So it shows whose answer this is.
        """
        with self.database.write() as session:
            request = session.scalar(select(CommitmentRequest).filter_by(transaction_uid=answer.transaction_uid))
            if request is None:
                log.info("%r answered a request for Storage Commitment that is not open", answer.ae_title)
                return
            named = select(Delivery).where(Delivery.id.in_(map(int, request.attempts))).order_by(Delivery.id)
            waiting = [one for one in session.scalars(named) if _is_asked_about(request, one)]
            answered = [one for one in waiting if _uid(one) in answer.committed or _uid(one) in answer.failed]
            for job, deliveries in _by_job(answered).items():
                _record_answer(session, job, deliveries, answer)
            if len(answered) == len(waiting):
                session.delete(request)


@dataclass
class CommitmentAsker:
    """Asks one archive to commit to what it was sent, and asks again for as long as no answer comes."""

    database: Database
    destination: Destination
    calling_ae: str
    _failures: int = 0
    _resume_at: float = 0
    _next_step: float = 0

    def step(self) -> bool | timedelta:
        """`ask`, as a loop's step: not too often, so that objects share a request. Returns when it is needed again."""
        if (rest := self._next_step - time.monotonic()) > 0:
            return timedelta(seconds=rest)
        self._next_step = 0 if (more := self.ask()) else max(time.monotonic() + _GATHER_SECONDS, self._resume_at)
        if more:
            return True
        with self.database.read() as session:
            asked_next = select(func.min(func.coalesce(Delivery.ask_at, Delivery.uncommitted_since)))
            ask_at = session.scalar(asked_next.where(Delivery.awaits_commitment(), _delivered_to(self.destination)))
        return ask_at - now() if ask_at else False

    def ask(self) -> bool:
        """Make one request for what is due. Returns True if there may be more."""
        if time.monotonic() < self._resume_at:
            return False
        with self.database.read() as session:
            if session.scalar(self._due().limit(1)) is None:
                return False
        try:
            with scu.associated(peer_of(self.destination), self.calling_ae) as association:
                transaction_uid = str(generate_uid(prefix=None))
                if objects := self._open_request(transaction_uid):
                    scu.request(association, transaction_uid, objects, CommitmentAnswers(self.database).keep)
        except (PeerError, OSError) as error:
            if not self._failures:
                log.warning(
                    "cannot ask %s for Storage Commitment, and will try again: %s", self.destination.name, error
                )
            self._failures += 1
            self._resume_at = time.monotonic() + outbox.back_off(self._failures)
            return False
        self._failures = 0
        return len(objects) == _BATCH

    def _due(self) -> Select[Delivery]:
        due = Delivery.ask_at.is_(None) | (Delivery.ask_at <= now())
        return select(Delivery).where(Delivery.awaits_commitment(), _delivered_to(self.destination), due)

    def _open_request(self, transaction_uid: str) -> list[tuple[str, str]]:
        """Store a request before it is made, since its answer may come at once. Returns its objects' UIDs."""
        patience = timedelta(minutes=self.destination.commitment_minutes)
        with self.database.write() as session:
            if not (deliveries := session.scalars(self._due().limit(_BATCH)).all()):
                return []
            self._record_silence(session, [one for one in deliveries if one.ask_at and not one.silences])
            for delivery in deliveries:
                if delivery.ask_at:
                    delivery.silences += 1
                delivery.ask_at = now() + min(patience * 2 ** min(delivery.silences, 10), _LONGEST_WAIT)
            attempts = {str(delivery.id): delivery.attempts for delivery in deliveries}
            session.execute(delete(CommitmentRequest).where(CommitmentRequest.asked_at < now() - _REQUEST_LIFE))
            title = self.destination.ae_title
            session.add(CommitmentRequest(transaction_uid=transaction_uid, ae_title=title, attempts=attempts))
            return [(outbox.sent_reference(one).sop_class_uid, _uid(one)) for one in deliveries]

    def _record_silence(self, session: Session, unanswered: Sequence[Delivery]) -> None:
        name = self.destination.name
        if unanswered:
            log.warning("%s has not answered on the commitment of %d object(s): asking again", name, len(unanswered))
        for job, deliveries in _by_job(unanswered).items():
            event = events.CommitmentOverdue(job=job.id, destination=name, sop_instance_uids=[*map(_uid, deliveries)])
            chain.append(session, job.study, event)


def _delivered_to(destination: Destination) -> ColumnElement[bool]:
    # The "" keeps the database off the index of statuses, in which nearly every row is delivered.
    return (Delivery.status.concat("") == DeliveryStatus.DELIVERED) & (Delivery.destination == destination.name)


def _is_asked_about(request: CommitmentRequest, delivery: Delivery) -> bool:
    """Whether a row still awaits an answer, and has not been sent again since the request."""
    same_attempt = request.attempts[str(delivery.id)] == delivery.attempts
    return same_attempt and delivery.status == DeliveryStatus.DELIVERED and delivery.uncommitted_since is not None


def _record_answer(session: Session, job: Job, deliveries: Sequence[Delivery], answer: CommitmentAnswer) -> None:
    uids = [_uid(delivery) for delivery in deliveries]
    failed = {uid: f"0x{answer.failed[uid]:04X}" for uid in uids if uid in answer.failed}
    event = events.CommitmentAnswered(
        job=job.id,
        destination=deliveries[0].destination,
        transaction_uid=answer.transaction_uid,
        answered_by=answer.ae_title,
        committed=[uid for uid in uids if uid not in failed],
        failed=failed,
    )
    chain.append(session, job.study, event)
    for uid, delivery in zip(uids, deliveries, strict=True):
        delivery.uncommitted_since = None
        if uid in failed and _may_go_again(session, delivery):
            delivery.status, delivery.queued_at, delivery.error = DeliveryStatus.PENDING, now(), None
            delivery.refusals += 1
            error = f"{delivery.destination} did not commit it, with failure reason {failed[uid]}"
            log.warning("job %d has an object to send again: %s", job.id, error)
            outbox.failed(session, delivery.id, error, park=delivery.refusals >= outbox.MAX_REFUSALS)


def _may_go_again(session: Session, delivery: Delivery) -> bool:
    """A result that has since been replaced or withdrawn must not return to the archive. Its rejection note must."""
    result, job = delivery.result, delivery.result.job
    current = not result.withdrawn and result_queries.latest(session, job.study_id, job.deployment) is result
    return not job.study.erased and (current or outbox.retracts(delivery))


def _by_job(deliveries: Iterable[Delivery]) -> dict[Job, list[Delivery]]:
    grouped = defaultdict(list)
    for delivery in deliveries:
        grouped[delivery.result.job].append(delivery)
    return grouped


def _uid(delivery: Delivery) -> str:
    return outbox.sent_reference(delivery).sop_instance_uid
