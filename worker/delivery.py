"""Emptying the outbox into one destination."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dicom_node.errors import PeerError, RefusedError, UnsendableError
from dicom_node.sender import Peer, storing
from worker import durable
from worker.data_folder import DataFolder
from worker.ledger import outbox
from worker.ledger.database import Ledger
from worker.ledger.tables import Delivery
from worker.settings import Destination

log = logging.getLogger(__name__)

_BATCH = 20


def peer_of(destination: Destination) -> Peer:
    assert destination.ae_title
    assert destination.host
    assert destination.port
    return Peer(destination.ae_title, destination.host, destination.port)


@dataclass
class Courier:
    """A destination that is down holds up only its own rows, and a refused object only itself."""

    ledger: Ledger
    folder: DataFolder
    destination: Destination
    calling_ae: str
    claim_seconds: float = 60
    """For so long no other courier takes an object that this one has begun to send."""
    _outages: int = 0
    _resume_at: float = 0

    def deliver(self) -> bool:
        """Send a batch of what is due. True if there may be more."""
        if time.monotonic() < self._resume_at:
            return False
        with self.ledger.read() as session:
            batch = list(session.scalars(outbox.due(self.destination.name, _BATCH)))
        if not batch:
            return False
        try:
            with self._open(batch) as send:
                while batch:
                    self._deliver_one(batch[0], send)
                    batch.pop(0)
        except (PeerError, OSError) as error:
            self._outages += 1
            self._resume_at = time.monotonic() + outbox.back_off(self._outages)
            self._fail(batch, str(error))
            return False
        self._outages = 0
        return True

    def _deliver_one(self, delivery: Delivery, send: Callable[[Delivery, bytes], str]) -> None:
        with self.ledger.write() as session:
            if not outbox.claim(session, delivery.id, self.claim_seconds):
                return
        try:
            answer = send(delivery, self._stored(delivery))
        except RefusedError as error:
            self._fail([delivery], str(error), park=isinstance(error, UnsendableError))
            return
        with self.ledger.write() as session:
            outbox.delivered(session, delivery.id, answer)
        log.info("delivered %s to %s", delivery.sop_instance_uid, self.destination.name)

    def _stored(self, delivery: Delivery) -> bytes:
        path = self.folder.report(delivery.sha256)
        if not path.exists() or hashlib.sha256(content := path.read_bytes()).hexdigest() != delivery.sha256:
            raise UnsendableError(f"the stored file {path} is missing or has been changed")
        return content

    def _fail(self, deliveries: Sequence[Delivery], error: str, park: bool = False) -> None:
        if park:
            log.error("an object for %s is parked until `wetread resend`: %s", self.destination.name, error)
        elif any(delivery.error != error for delivery in deliveries):
            log.warning("cannot deliver to %s, and will keep trying: %s", self.destination.name, error)
        with self.ledger.write() as session:
            for delivery in deliveries:
                outbox.failed(session, delivery.id, error, park)

    @contextmanager
    def _open(self, batch: Sequence[Delivery]) -> Iterator[Callable[[Delivery, bytes], str]]:
        if target := self.destination.folder:
            yield lambda delivery, content: _write(target, delivery, content)
        else:
            classes = {delivery.sop_class_uid for delivery in batch}
            with storing(peer_of(self.destination), self.calling_ae, classes) as store:
                yield lambda _, content: store(content)


def _write(target: Path, delivery: Delivery, content: bytes) -> str:
    durable.write(target / f"{delivery.sop_instance_uid}.dcm", content)
    return "written"
