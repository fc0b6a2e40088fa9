"""Backfill: fetching past studies from an archive, for `wetread pull`. They arrive at the listener by C-MOVE."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dicom_node.errors import RefusedError
from dicom_node.net.query_retrieve import Archive
from worker.actors import Actor
from worker.audit import chain, events
from worker.db.database import Database
from worker.db.tables import Instance, Study, now
from worker.delivery.transports import peer_of
from worker.errors import InvalidRequestError
from worker.intake.records import pulls
from worker.settings import Settings

_WHILE_MOVING = timedelta(days=1)
_WHILE_OVERDUE = timedelta(hours=1)
"""How long objects are still expected after the end of a move. Some archives answer first and send later."""


@dataclass(frozen=True)
class Source:
    """The archive to ask, and the name of its destination in the settings."""

    name: str
    archive: Archive

    @classmethod
    def of(cls, settings: Settings, name: str | None) -> "Source":
        """The destination of this name or, with no name, the only one that is a DICOM node."""
        nodes = [one for one in settings.destinations if one.ae_title and name in (None, one.name)]
        if not any(one.ae_title for one in settings.destinations):
            raise InvalidRequestError("the settings have no destination with an ae_title, host and port to ask")
        if len(nodes) != 1:
            raise InvalidRequestError("name with --from one of the destinations that has an ae_title, host and port")
        return cls(nodes[0].name, Archive(peer_of(nodes[0]), settings.listener.ae_title))

    def find(self, keys: Iterable[date | str], modalities: Sequence[str], stop: threading.Event) -> Iterator[str]:
        """The Study Instance UIDs for each day or accession number in turn, until `stop`."""
        for key in keys:
            if not stop.is_set():
                yield from self.archive.find(key, [modality.upper() for modality in modalities])


def accession_keys(accessions: Iterable[str]) -> list[date | str]:
    """Search keys for accession numbers. A wildcard is refused, since it could fetch the whole archive."""
    keys = [accession.strip() for accession in accessions]
    if not all(keys) or any(set(key) & set("*?\\") for key in keys):
        raise InvalidRequestError("an accession number is given whole, with no wildcard")
    return list(keys)


def day_keys(first: date, last: date | None) -> list[date | str]:
    """A search key for each day, since archives cut long answers short. By default the last day is yesterday."""
    last = last or date.today() - timedelta(days=1)
    if last < first:
        raise InvalidRequestError(f"the range ends on {last}, before it begins")
    return [first + timedelta(days=days) for days in range((last - first).days + 1)]


@dataclass(frozen=True)
class PulledStudy:
    """How the move of one study ended."""

    study_uid: str
    objects: int | None = None
    error: str | None = None


@dataclass(frozen=True)
class Puller:
    """The service that has an archive send studies to our listener, one at a time."""

    database: Database
    actor: Actor
    source: Source
    called_ae: str
    """The title of ours that the archive is to send to."""
    send: bool
    """Whether the results go to their destinations, and are not only recorded."""

    def fetch(self, study_uids: Iterable[str], per_minute: float, stop: threading.Event) -> Iterator[PulledStudy]:
        """Move each study, no faster than `per_minute`, until `stop`."""
        next_start = 0.0
        for study_uid in study_uids:
            if stop.wait(max(next_start - time.monotonic(), 0)):
                return
            next_start = time.monotonic() + 60 / per_minute
            yield self._fetch_one(study_uid)

    def _fetch_one(self, study_uid: str) -> PulledStudy:
        began = now()
        with self.database.write() as session:
            pulls.expect(session, study_uid, self.send, _WHILE_MOVING)
        pulled = PulledStudy(study_uid, error="the move did not end")
        try:
            pulled = PulledStudy(study_uid, self.source.archive.move(study_uid, self.called_ae))
        except RefusedError as error:
            pulled = PulledStudy(study_uid, error=str(error))
        finally:
            self._finish(pulled, began)
        return pulled

    def _finish(self, pulled: PulledStudy, began: datetime) -> None:
        """Once all its objects are here, a pull is over. Whatever comes later is live, and may be a correction."""
        with self.database.write() as session:
            complete = pulled.objects and _arrivals_since(session, pulled.study_uid, began) >= pulled.objects
            pulls.expect(session, pulled.study_uid, self.send, timedelta(0) if complete else _WHILE_OVERDUE)
            study = session.scalar(select(Study).where(Study.study_uid == pulled.study_uid, ~Study.erased).limit(1))
            event = events.Pulled(
                study_uid=pulled.study_uid,
                operator=self.actor.name,
                source=self.source.name,
                send=self.send,
                reason=pulled.error,
            )
            chain.append(session, study, event)


def _arrivals_since(session: Session, study_uid: str, moment: datetime) -> int:
    query = select(func.count()).select_from(Instance).join(Study)
    return session.scalars(query.where(Study.study_uid == study_uid, Instance.received_at >= moment)).one()
