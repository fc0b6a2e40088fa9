"""Recording who saw which patient. The record is committed before anything is shown.

A page that refreshes itself, and the images of a page, add a record only for what the same person has not just seen.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Literal

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from worker.actors import Actor
from worker.admin.browse.summaries import StudySummary
from worker.audit import chain, events
from worker.db.database import Database
from worker.db.tables import AuditRecord, Study, now

_JUST_NOW = timedelta(minutes=15)
_RECENT_RECORDS = 5000


def record_views(
    database: Database, actor: Actor, numbers: Sequence[int], what: Literal["study", "images", "search"], repeated: bool
) -> None:
    """Record that somebody sees these studies, in the history of each."""
    if repeated:
        with database.read() as session:
            seen = {
                number
                for number, event in _just_now(session, "viewed", AuditRecord.study_id.in_(numbers))
                if isinstance(event, events.StudyViewed) and (event.operator, event.what) == (actor.name, what)
            }
        numbers = [number for number in numbers if number not in seen]
    if numbers:
        with database.write() as session:
            for number in numbers:
                event = events.StudyViewed(operator=actor.name, what=what)
                chain.append(session, session.get_one(Study, number), event)


def record_list(database: Database, actor: Actor, studies: Sequence[StudySummary], repeated: bool) -> None:
    """Record that somebody sees a list of studies, in one record."""
    uids = [study.study_uid for study in studies]
    if repeated:
        with database.read() as session:
            recent = AuditRecord.id > chain.head(session).record - _RECENT_RECORDS
            seen = {
                uid
                for _, event in _just_now(session, "listed", recent)
                if isinstance(event, events.StudiesListed) and event.operator == actor.name
                for uid in event.study_uids
            }
        uids = [uid for uid in uids if uid not in seen]
    if uids:
        with database.write() as session:
            chain.append(session, None, events.StudiesListed(operator=actor.name, study_uids=uids))


def _just_now(session: Session, kind: str, among: ColumnElement[bool]) -> Iterator[tuple[int | None, events.Event]]:
    query = select(AuditRecord).where(among, AuditRecord.kind == kind, AuditRecord.at > (now() - _JUST_NOW).isoformat())
    return ((record.study_id, chain.event_of(record)) for record in session.scalars(query))
