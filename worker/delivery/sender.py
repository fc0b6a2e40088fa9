"""Sending the objects and messages in the outbox to one destination."""

import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import timedelta

from pydicom.uid import UID
from sqlalchemy.orm import Session

from dicom_node.errors import InterruptedStoreError, NoRoomError, PeerError, RefusedError, UnsendableError
from dicom_node.net.storage_scu import Channel
from dicom_node.results.recasting import possible_classes, recast, uncompressed
from worker.db.database import Database
from worker.db.tables import Delivery, now
from worker.delivery import outbox
from worker.delivery.messages import order
from worker.delivery.messages.composing import Composer
from worker.delivery.transports import open_channel
from worker.settings.destinations import Destination
from worker.storage.journal import Journal
from worker.storage.local import DataFolder

log = logging.getLogger(__name__)

_BATCH = 50
_PAUSE_SECONDS = 1
"""The pause after one kind of object has ended the connection twice in a row, so that a sick PACS is not flooded."""
_TURN = timedelta(seconds=1)
"""How often a message is looked at that is due, but waits for an earlier one."""


@dataclass
class Sender:
    """Sends to one destination. If that is down, only its own rows wait, and a refused object holds up no other."""

    database: Database
    folder: DataFolder
    destination: Destination
    calling_ae: str
    claim_seconds: float = 60
    """For so long, no other sender takes an object that this one has begun to send."""
    _outages: int = 0
    _resume_at: float = 0
    _closed: bool = False
    _interrupting: set[str] = field(default_factory=set)
    """The kinds of object whose last attempt ended the connection. They go last, so that they delay no other."""
    _answered: tuple[Delivery, str] | None = None
    """The object that was accepted last, and the answer. It is recorded in the transaction that claims the next."""
    pause: timedelta | None = None
    """Once `deliver` has returned False: the time until it may find more, unless that takes a wake-up."""

    def deliver(self) -> bool:
        """Send a batch of what is due. Returns True if there may be more."""
        if not (batch := self._next_batch()):
            return False
        if misfits := [delivery for delivery in batch if not self._fits(delivery)]:
            self._fail(
                misfits, f"it was queued when {self.destination.name} was another kind of destination", park=True
            )
            return True
        try:
            classes = {sop_class for delivery in batch for sop_class in self._classes(delivery)}
            with open_channel(self.destination, self.calling_ae, classes) as channel:
                while batch and not self._closed and self._deliver_one(batch[0], channel):
                    batch.pop(0)
        except (PeerError, OSError) as error:
            self._outages += 1
            self._resume_at = time.monotonic() + outbox.back_off(self._outages)
            self.pause = timedelta(seconds=outbox.back_off(self._outages))
            self._fail(batch, str(error))
            return False
        finally:
            if self._answered:
                with self._writing() as session:
                    self._record_answer(session)
        self._outages = 0
        return True

    def close(self) -> None:
        """Begin no further object. Any thread may call this."""
        self._closed = True

    def _next_batch(self) -> list[Delivery]:
        self.pause = timedelta(seconds=self._resume_at - time.monotonic())
        if self._closed or self.pause > timedelta(0):
            return []
        with self.database.read() as session:
            due_at = outbox.next_due_at(session, self.destination.name)
            self.pause = due_at - now() if due_at else None
            if self.pause is None or self.pause > timedelta(0):
                return []
            self.pause = _TURN
            return outbox.due(session, self.destination.name, _BATCH, self._interrupting)

    def _writing(self, *deliveries: Delivery) -> AbstractContextManager[Session]:
        """A transaction on the studies of these rows, and on that of the answer that is still to be recorded."""
        rows = [*deliveries, self._answered[0]] if self._answered else deliveries
        return self.database.write_studies(*(delivery.result.job.study.study_uid for delivery in rows))

    def _fits(self, delivery: Delivery) -> bool:
        return self.destination.message_kind == (delivery.kind if delivery.topic else None)

    def _classes(self, delivery: Delivery) -> list[str]:
        """The SOP classes in which an object can be sent.

        The one last tried comes first, so a retry is the same object.
        """
        possible = possible_classes(delivery.sop_class_uid, self.destination.sr_class)
        return sorted(possible, key=lambda sop_class: sop_class not in delivery.sent_as[-1:])

    def _accepted_class(self, delivery: Delivery, channel: Channel) -> str:
        possible = self._classes(delivery)
        for sop_class in possible:
            if sop_class in channel.classes:
                return sop_class
        raise UnsendableError(f"{self.destination.name} does not accept {UID(possible[0]).name}")

    def _deliver_one(self, delivery: Delivery, channel: Channel) -> bool:
        """Send one object. Returns False if the batch ends here: a more urgent object has come, or the link is gone."""
        try:
            sop_class = self._accepted_class(delivery, channel)
            if (content := self._content(delivery, sop_class)) is None:
                return True
            with self._writing(delivery) as session:
                self._record_answer(session)
                if outbox.is_overtaken(session, delivery):
                    return False
                if not outbox.claim(session, delivery.id, sop_class, self.claim_seconds):
                    return True
            self._answered = delivery, self._store(delivery, channel, content)
        except InterruptedStoreError as error:
            self._refused(delivery, error)
            if delivery.kind in self._interrupting:
                self._resume_at = time.monotonic() + _PAUSE_SECONDS
            self._interrupting.add(delivery.kind)
            return False
        except RefusedError as error:
            self._refused(delivery, error)
        else:
            self._interrupting.discard(delivery.kind)
        return True

    def _store(self, delivery: Delivery, channel: Channel, content: bytes) -> str:
        """Send what has been claimed. If a message fails, note whether the receiver may have it all the same."""
        try:
            return channel.store(content)
        except (PeerError, RefusedError, OSError) as error:
            if delivery.topic:
                unknown = isinstance(error, InterruptedStoreError)
                turned_down = isinstance(error, RefusedError) and not unknown
                with self._writing(delivery) as session:
                    order.end_attempt(session.get_one(Delivery, delivery.id), unknown, turned_down)
            raise

    def _refused(self, delivery: Delivery, error: RefusedError) -> None:
        park = isinstance(error, UnsendableError)
        if not park:
            with self._writing(delivery) as session:
                park = outbox.count_refusal(session, delivery.id, no_room=isinstance(error, NoRoomError))
        self._fail([delivery], str(error), park)

    def _record_answer(self, session: Session) -> None:
        if self._answered:
            (delivery, answer), self._answered = self._answered, None
            outbox.delivered(session, delivery.id, answer, self.destination.storage_commitment)
            log.info("job %d delivered its %s to %s", delivery.result.job_id, delivery.kind, self.destination.name)

    def _content(self, delivery: Delivery, sop_class: str) -> bytes | None:
        """The bytes to send. A new message is composed first, and gives None if it is not to be sent now."""
        sha256 = delivery.sha256 or Composer(Journal(self.database, self.folder), self.destination).compose(delivery.id)
        if sha256 is None:
            return None
        path = self.folder.report(sha256)
        if not path.exists() or hashlib.sha256(content := path.read_bytes()).hexdigest() != sha256:
            raise UnsendableError(f"the stored file {path} is missing or has been changed")
        if not self.destination.compressed:
            content = uncompressed(content)
        return content if sop_class == delivery.sop_class_uid else recast(content, sop_class)

    def _fail(self, deliveries: Sequence[Delivery], error: str, park: bool = False) -> None:
        name = self.destination.name
        if park:
            log.error("job %d has an object parked until `wetread resend`: %s", deliveries[0].result.job_id, error)
        elif any(delivery.error != error for delivery in deliveries):
            log.warning("cannot deliver to %s, and will keep trying: %s", name, error)
        with self._writing(*deliveries) as session:
            for delivery in deliveries:
                outbox.failed(session, delivery.id, error, park)
