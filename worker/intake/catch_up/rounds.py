"""The loop of catch-up for one archive: search it at intervals, and between searches fetch one study at a time.

What is fetched arrives at the listener by C-MOVE, and is live work like any other.
"""

import logging
import time
from contextlib import suppress
from datetime import date, timedelta

from sqlalchemy import select

from dicom_node.dataset.header import Header
from dicom_node.errors import PeerError, RefusedError
from dicom_node.net.query_retrieve import Archive
from worker.audit import chain, events
from worker.db.database import Database
from worker.db.tables import FoundStudy, Study, now
from worker.delivery.transports import peer_of
from worker.intake.backfill import day_keys
from worker.intake.catch_up import found
from worker.intake.catch_up.missing import KnownObjects, MissingPart, missing_parts
from worker.intake.catch_up.wanted import Wanted
from worker.intake.reloading.in_force import InForce
from worker.settings.destinations import Destination

log = logging.getLogger(__name__)

_ASKING = ("StudyDescription", "SOPClassesInStudy", found.COUNT)
_RETRY_SECONDS = 30
"""The wait after an archive has failed as a whole."""
_ARRIVING = timedelta(seconds=10)
"""The wait for a study that is still arriving by itself."""
_PACE = timedelta(seconds=1)
"""The least time between two moves."""
_NOT_ARRIVED = "the archive says that it sent the objects, but they have not arrived"


class CatchUp:
    """Catches up with one destination. Several listeners may each have one, and then share the studies out."""

    def __init__(self, in_force: InForce, database: Database, destination: Destination) -> None:
        self._in_force, self._database, self._destination = in_force, database, destination
        self._title = in_force.settings.listener.ae_title
        self._matches: dict[str, Header] = {}
        """The wanted studies of the last search, by UID."""
        self._next_search, self._started = 0.0, False

    @property
    def _archive(self) -> Archive:
        return Archive(peer_of(self._destination), self._title)  # Made for each use, since certificates are renewed.

    @property
    def _wanted(self) -> Wanted:
        settings = self._in_force.settings
        return Wanted(settings.routes_in_force, settings.max_age_days, str(self._destination.ae_title), self._title)

    def step(self) -> bool:
        """Search if it is time, or else look at one study. Returns True if the next step need not wait.

        After a move it returns False, which paces the moves, so that a backlog does not crowd out new studies.
        """
        if time.monotonic() >= self._next_search:
            self._search()
            return True
        with self._database.read() as session:
            if not found.next_due(session, self._destination, self._matches):
                return False
        with self._database.write() as session:
            if row := found.next_due(session, self._destination, self._matches):
                found.claim(row)
        return row is None or not self._look_at(row)

    def paced_step(self) -> bool | timedelta:
        """Take a `step`. Unless the next need not wait, returns the time until a search or a study is due."""
        if self.step():
            return True
        pause = timedelta(seconds=self._next_search - time.monotonic())
        with self._database.read() as session:
            if self._matches and (due_at := found.first_due_at(session, self._destination)):
                pause = min(pause, due_at - now())
        return max(pause, _PACE)

    def _search(self) -> None:
        self._pause()
        first_day = (now() - timedelta(hours=self._destination.catch_up_hours)).astimezone().date()
        try:
            matches = self._wanted_studies(first_day)
        except (PeerError, RefusedError) as error:
            with self._database.write() as session:
                found.archive_of(session, self._destination).error = str(error)
            raise
        with self._database.write() as session:
            archive = found.archive_of(session, self._destination)
            if archive.searched_at and (last_day := archive.searched_at.astimezone().date()) < first_day:
                log.warning(
                    "catch-up last searched on %s, and goes back only to %s: `wetread pull` fetches what lies between",
                    last_day,
                    first_day,
                )
            found.record_search(session, archive, matches, first_day)
            if not self._started:
                found.end_waits(session, archive)
        self._matches, self._started = {match.study_uid: match for match in matches}, True
        self._next_search = time.monotonic() + 60 * self._destination.catch_up_every_minutes

    def _wanted_studies(self, first_day: date) -> list[Header]:
        if not self._wanted.image({}):
            raise RefusedError(f"no route takes what {self._destination.ae_title} sends to {self._title}")
        days = day_keys(first_day, found.today() + timedelta(days=1))  # A modality's time zone may be ahead of ours.
        matches = {match.study_uid: match for day in days for match in self._archive.studies(day, asking=_ASKING)}
        return list(filter(self._wanted.study, matches.values()))

    def _pause(self) -> None:
        """Fetch nothing until a search has worked, and try that soon."""
        seconds = min(_RETRY_SECONDS, 60 * self._destination.catch_up_every_minutes)
        self._matches, self._next_search = {}, time.monotonic() + seconds

    def _look_at(self, row: FoundStudy) -> bool:
        """Fetch what is missing of a study, and record how that went. Returns whether a move was needed."""
        known, sent, error, lacking = self._known(row), None, None, set[str]()
        try:
            if not (known.erased or known.arriving):
                sent, lacking = self._fetch(row, known)
        except (PeerError, RefusedError) as failure:
            error = str(failure)
            log.warning("catch-up cannot fetch study %s: %s", row.study_uid, error)
            if isinstance(failure, PeerError):
                self._pause()
        complete = error is None
        if sent is not None:
            arrived = self._known(row).arrived
            complete = bool(arrived) and lacking <= arrived
        with self._database.write() as session:
            if sent is not None or error:
                study = session.scalar(select(Study).where(Study.study_uid == row.study_uid, ~Study.erased).limit(1))
                event = events.CaughtUp(
                    study_uid=row.study_uid, source=self._destination.name, objects=sent or 0, reason=error
                )
                chain.append(session, study, event)
            if (current := session.get(FoundStudy, row.id)) is None:
                pass  # Another listener's search no longer found it.
            elif known.arriving or current.objects != row.objects:
                current.due_at = now() + _ARRIVING
            elif complete:
                found.settle(current)
            else:  # Some archives answer first and send later, so the first time that is no error.
                found.try_later(current, error or (_NOT_ARRIVED if current.failures else None))
        return sent is not None or error is not None

    def _known(self, row: FoundStudy) -> KnownObjects:
        with self._database.read() as session:
            return KnownObjects.of(session, row.study_uid, self._destination.name)

    def _fetch(self, row: FoundStudy, known: KnownObjects) -> tuple[int | None, set[str]]:
        """Move what is missing. Returns how many objects were sent, or None if none were asked for, and their UIDs."""
        parts: list[MissingPart] | None = None
        with suppress(RefusedError):
            parts = missing_parts(self._archive, self._wanted, self._matches[row.study_uid], known)
        if parts is None:  # The archive does not list the study's objects, so only their number can be compared.
            if known.arrived and not row.error and (row.objects or 0) <= len(known.arrived | known.ours):
                return None, set()
            log.info("catch-up fetches all of study %s", row.study_uid)
            return self._archive.move(row.study_uid, self._title), set()
        if not parts:
            return None, set()
        uids = {uid for part in parts for uid in part.objects}
        log.info("catch-up fetches %d object(s) of study %s", len(uids), row.study_uid)
        moves = (
            self._archive.move_series(row.study_uid, part.series_uid, self._title, () if part.whole else part.objects)
            for part in parts
        )
        return sum(moves), uids
