"""`wetread pull`: past studies, fetched one at a time for the listener."""

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select

from dicom_node.errors import RefusedError
from dicom_node.net.query_retrieve import Archive
from worker import actors
from worker.audit import chain
from worker.db.database import Database
from worker.db.tables import Study
from worker.intake.records import pulls

_WHILE_MOVING, _AFTERWARDS = timedelta(days=1), timedelta(hours=1)
"""Some archives answer first and send later."""


@dataclass(frozen=True)
class Pulled:
    study_uid: str
    objects: int | None
    error: str | None


@dataclass(frozen=True)
class Puller:
    database: Database
    archive: Archive
    source: str
    to: str
    send: bool

    def fetch(self, study_uids: Iterable[str], per_minute: float, stop: threading.Event) -> Iterator[Pulled]:
        next_start = 0.0
        for study_uid in study_uids:
            if stop.wait(max(next_start - time.monotonic(), 0)):
                return
            next_start = time.monotonic() + 60 / per_minute
            yield self._fetch_one(study_uid)

    def _fetch_one(self, study_uid: str) -> Pulled:
        with self.database.write() as session:
            pulls.expect(session, study_uid, self.send, _WHILE_MOVING)
        pulled = Pulled(study_uid, None, "the move did not end")
        try:
            pulled = Pulled(study_uid, self.archive.move(study_uid, self.to), None)
        except RefusedError as error:
            pulled = Pulled(study_uid, None, str(error))
        finally:
            with self.database.write() as session:
                pulls.expect(session, study_uid, self.send, _AFTERWARDS)
                study = session.scalar(select(Study).where(Study.study_uid == study_uid, ~Study.erased).limit(1))
                told = {"source": self.source, "send": self.send, "reason": pulled.error, "study_uid": study_uid}
                chain.record(session, "pulled", study, operator=actors.operator(), **told)
        return pulled
