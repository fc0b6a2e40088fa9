"""Holding studies open while objects of them may still be arriving, so that no other listener finds them quiet."""

from collections.abc import Collection, Set
from datetime import datetime, timedelta

from sqlalchemy import select

from worker.db.database import Database
from worker.db.tables import Study, now

_HOLD = timedelta(seconds=2)
"""How long a study is held open at a time. If the holder dies, the study closes after this."""
MARGIN = _HOLD / 2
"""A study is held again once it has only so long left."""


class Holder:
    """Holds studies open for one listener or one STOW-RS request, and lets them go again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._held: dict[int, tuple[str | None, datetime, datetime]] = {}
        """For each study row: its UID, the end of its own quiet time, and the end of the hold."""

    def uids_of(self, arriving: Set[int | str]) -> set[str]:
        """The UIDs of studies that are each given by an id or by a UID."""
        uids = {study for study in arriving if isinstance(study, str)}
        if ids := arriving - uids:
            with self._database.read() as session:
                uids.update(filter(None, session.scalars(select(Study.study_uid).where(Study.id.in_(ids)))))
        return uids

    def hold(self, uids: Collection[str]) -> None:
        """Keep these studies open. Those that were held before, and are not among them, get their own time back.

        Other patients' parts of the same studies wait too, since a correction may be moving their images one by one.
        """
        if released := [number for number, (uid, _, _) in self._held.items() if uid not in uids]:
            self._release(released)
        if not uids:
            return
        ending = select(Study).where(Study.study_uid.in_(uids), Study.quiet_at < now() + MARGIN)
        with self._database.read() as session:
            if session.scalar(ending.limit(1)) is None:
                return
        with self._database.write_studies(*uids) as session:
            for study in session.scalars(ending):
                quiet_at, study.quiet_at = self._own_time(study), now() + _HOLD
                self._held[study.id] = (study.study_uid, quiet_at, study.quiet_at)

    def _release(self, numbers: Collection[int]) -> None:
        with self._database.write_studies(*(self._held[number][0] for number in numbers)) as session:
            for study in session.scalars(select(Study).where(Study.id.in_(numbers), Study.quiet_at.is_not(None))):
                study.quiet_at = self._own_time(study)
        for number in numbers:
            del self._held[number]

    def _own_time(self, study: Study) -> datetime:
        """When an open study would close without our hold. An arrival, or another holder, may have set a new time."""
        assert study.quiet_at
        _, own, held_until = self._held.get(study.id, (None, study.quiet_at, None))
        return own if study.quiet_at == held_until else study.quiet_at
