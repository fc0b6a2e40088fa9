"""Ingest: what the listener calls for each object. The object is kept, whatever it turns out to be."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from sqlalchemy.orm import Session

from dicom_node.dataset.header import Header
from dicom_node.dataset.rejections import RejectionNote, read_note
from dicom_node.errors import UnreadableError
from dicom_node.net.storage_scp import Arrival
from worker.db.coordination.locks import NotLockedError
from worker.db.tables import Study, now
from worker.intake.records import instances, pulls
from worker.intake.reloading.in_force import InForce
from worker.routing.router import Routing
from worker.storage import atomic
from worker.storage.journal import Files, Journal, require_present

_TURN_SECONDS = 15
"""How long an object waits behind others. Then it is refused, and its sender tries again."""


@dataclass(frozen=True)
class _Routed:
    """An object's header, what the routes decided for it, and its content if it is a rejection note."""

    header: Header
    routing: Routing
    note: RejectionNote | None


@dataclass(frozen=True)
class Intake:
    """Routes arriving objects, moves them into the spool and records them in the database."""

    journal: Journal
    in_force: InForce
    quiet_time: timedelta
    _waiting: deque[tuple[Arrival, Future[int]]] = field(default_factory=deque)
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def keep(self, arrival: Arrival) -> int:
        """Keep one object. Returns its study's ID, once the file is in the spool and its row is committed.

        Objects that arrive during one commit share the next. The first of their threads that gets its turn commits them
        all.
        """
        self._waiting.append((arrival, kept := Future[int]()))
        if self._turn.acquire(timeout=_TURN_SECONDS):
            try:
                if not kept.done():
                    self._keep_waiting()
            finally:
                self._turn.release()
        elif kept.cancel():
            raise TimeoutError("an earlier object is still being kept")
        return kept.result(_TURN_SECONDS)

    def _keep_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
        wanted = {future: arrival for arrival, future in taken if future.set_running_or_notify_cancel()}
        try:
            for future, study in zip(wanted, self._keep_all(list(wanted.values())), strict=True):
                future.set_result(study)
        except BaseException as error:
            for future in wanted:
                future.set_exception(error)

    def _keep_all(self, arrivals: Sequence[Arrival]) -> list[int]:
        """Nearly always the objects' own studies need to be locked, and no others. A correction may move an image."""
        database, routed = self.journal.database, list(map(self._route, arrivals))
        spooled = [replace(one, path=self.journal.folder.instance(one.sha256)) for one in arrivals]
        with self.journal.noting(Files([one.sha256 for one in arrivals])):
            for arrival, moved in zip(arrivals, spooled, strict=True):
                atomic.move(arrival.path, moved.path)
            with suppress(NotLockedError), database.write_studies(*_uids_of(routed)) as session:
                return self._admit_all(session, spooled, routed)
            with database.write() as session:
                return self._admit_all(session, spooled, routed)

    def _admit_all(
        self, session: Session, arrivals: Sequence[Arrival], routed: Sequence[_Routed | UnreadableError]
    ) -> list[int]:
        require_present(one.path for one in arrivals)
        return [self._admit(session, *pair).id for pair in zip(arrivals, routed, strict=True)]

    def _route(self, arrival: Arrival) -> _Routed | UnreadableError:
        try:
            header = arrival.header or Header.read(arrival.path)
        except UnreadableError as error:
            return error
        routing = self.in_force.router.route(header, arrival.calling_ae, arrival.called_ae)
        return _Routed(header, routing, read_note(header, arrival.path))

    def _admit(self, session: Session, arrival: Arrival, routed: _Routed | UnreadableError) -> Study:
        quiet_at = now() + self.quiet_time
        if isinstance(routed, UnreadableError):
            return instances.admit_unparsed(session, arrival, str(routed), quiet_at)
        header, routing, router = routed.header, routed.routing, self.in_force.router
        if router.max_age_days is not None and pulls.under_way(session, header.study_uid):
            routing = router.route(header, arrival.calling_ae, arrival.called_ae, pulled=True)
        study = instances.admit(session, self.journal.folder, arrival, header, routing, quiet_at)
        if routed.note:
            instances.reject(session, study, routed.note, quiet_at)
        return study


def _uids_of(routed: Sequence[_Routed | UnreadableError]) -> Iterator[str | None]:
    """What arrivals must lock. The object's own UID is among that, since two studies may bring it at the same time."""
    for one in routed:
        yield from (one.header.study_uid, one.header.sop_instance_uid) if isinstance(one, _Routed) else [None]
