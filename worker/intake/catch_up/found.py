"""The rows of catch-up: which studies an archive was found to have, and which of them are still to be looked at."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from dicom_node.dataset.header import Header
from worker.db.tables import FoundStudy, SearchedArchive, Study, now
from worker.settings.destinations import Destination

log = logging.getLogger(__name__)

FIRST_STUDIES = 20
"""The first search of an archive fetches at most so many studies that are new to us."""
_CLAIM = timedelta(hours=1)
"""For so long, no other listener takes a study that one has begun to fetch."""
_UNCOUNTED = timedelta(hours=1)
"""How often a study is looked at if the archive does not say how many objects it has."""
_LOOK_AHEAD = 50
"""How many due studies are searched for one that this listener has found too."""
COUNT = "NumberOfStudyRelatedInstances"


@dataclass(frozen=True)
class CatchUpState:
    """How catch-up stands with one archive."""

    seconds_since_search: float
    """The time since the last whole search ended. It is 0 before the first."""
    search_error: str | None
    unfetched: int
    """How many studies could not be fetched so far."""
    fetch_error: str | None


def today() -> date:
    """The present day in local time, as a modality would write it."""
    return now().astimezone().date()


def archive_of(session: Session, destination: Destination) -> SearchedArchive:
    """A destination's row, made on first use. It goes by the address, so a renamed destination is not new."""
    if (archive := _known_archive(session, destination)) is None:
        session.add(archive := SearchedArchive(address=destination.address))
        session.flush()
    return archive


def record_search(session: Session, archive: SearchedArchive, matches: Sequence[Header], first_day: date) -> None:
    """Record the wanted studies of a whole search. Those that are new, or have changed their size, become due."""
    rows = {row.study_uid: row for row in session.scalars(select(FoundStudy).filter_by(archive_id=archive.id))}
    passed_over = _too_old_for_a_first_search(session, matches) if archive.searched_at is None else ()
    for match in sorted(matches, key=_time_of):
        count = int(match.text(COUNT)) if match.text(COUNT).isdecimal() else None
        if (row := rows.pop(match.study_uid, None)) is None:
            row = FoundStudy(archive_id=archive.id, study_uid=match.study_uid, day=str(match.study_date), objects=-1)
            row.passed_over = match.study_uid in passed_over
            session.add(row)
        if row.objects != count and not row.passed_over:
            row.due_at = row.due_at or now()
        row.objects = count
    for row in rows.values():
        if row.error and row.day < str(first_day):
            log.error("catch-up gives up study %s, which is no longer recent: %s", row.study_uid, row.error)
    # One empty answer must not make us forget what was passed over.
    gone = [row.id for row in rows.values() if not row.passed_over or row.day < str(first_day)]
    session.execute(delete(FoundStudy).where(FoundStudy.id.in_(gone)))
    archive.searched_at, archive.error = now(), None


def end_waits(session: Session, archive: SearchedArchive) -> None:
    """Make every study that waits due now. After a start, its move may have been cut off by the stop."""
    session.execute(
        update(FoundStudy).filter_by(archive_id=archive.id).where(FoundStudy.due_at > now()).values(due_at=now())
    )


def next_due(session: Session, destination: Destination, among: Collection[str]) -> FoundStudy | None:
    """The newest study that is due, of those with these UIDs."""
    due = select(FoundStudy).join(SearchedArchive).filter_by(address=destination.address)
    newest_first = due.where(FoundStudy.due_at <= now()).order_by(FoundStudy.day.desc(), FoundStudy.id.desc())
    return next((row for row in session.scalars(newest_first.limit(_LOOK_AHEAD)).all() if row.study_uid in among), None)


def first_due_at(session: Session, destination: Destination) -> datetime | None:
    """When the first of an archive's studies is due, if any is to be looked at."""
    first = select(func.min(FoundStudy.due_at)).join(SearchedArchive)
    return session.scalar(first.where(SearchedArchive.address == destination.address))


def claim(row: FoundStudy) -> None:
    """Keep other listeners from a study while this one looks at it."""
    row.due_at = now() + _CLAIM


def settle(row: FoundStudy) -> None:
    """Record that nothing of a study is missing."""
    row.due_at, row.failures, row.error = now() + _UNCOUNTED if row.objects is None else None, 0, None


def try_later(row: FoundStudy, error: str | None) -> None:
    """Look at a study again: after a minute, and after twice as long with each failure."""
    row.due_at, row.error = now() + timedelta(minutes=2 ** min(row.failures, 10)), error
    row.failures += 1


def state_of(session: Session, destination: Destination) -> CatchUpState:
    """How catch-up stands with a destination."""
    if (archive := _known_archive(session, destination)) is None:
        return CatchUpState(0, None, 0, None)
    failed = select(func.count(FoundStudy.error), func.max(FoundStudy.error)).where(FoundStudy.archive_id == archive.id)
    seconds = round((now() - archive.searched_at).total_seconds(), 1) if archive.searched_at else 0
    return CatchUpState(seconds, archive.error, *session.execute(failed).one())


def _known_archive(session: Session, destination: Destination) -> SearchedArchive | None:
    return session.scalar(select(SearchedArchive).filter_by(address=destination.address))


def _too_old_for_a_first_search(session: Session, matches: Sequence[Header]) -> set[str]:
    """The studies that are new to us, but for the newest few of today and yesterday.

    They were there before we were, so most are signed, and hundreds of results would land in them at once.
    """
    unknown = [one for one in matches if not session.scalar(select(Study.id).filter_by(study_uid=one.study_uid))]
    recent = [one for one in unknown if _time_of(one)[0] >= today() - timedelta(days=1)]
    fetched = sorted(recent, key=_time_of)[-FIRST_STUDIES:]
    passed_over = {one.study_uid for one in unknown} - {one.study_uid for one in fetched}
    log.info("catch-up has begun, and leaves out %d earlier study(ies) for `wetread pull`", len(passed_over))
    return passed_over


def _time_of(match: Header) -> tuple[date, str]:
    return match.study_date or date.min, match.text("StudyTime")
