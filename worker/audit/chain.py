"""The audit chain: each record's hash covers the one before. No record holds a patient's name, ID or birth date."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, insert, select
from sqlalchemy.orm import Session

from worker.db.tables import AuditRecord, Study, now

GENESIS = "0" * 64
_HASHED = ("id", "at", "kind", "study_id", "body", "previous")
_LAST = select(AuditRecord.id, AuditRecord.hash).order_by(AuditRecord.id.desc()).limit(1)
_APPEND = insert(AuditRecord)


class Checkpoint(NamedTuple):
    """A record's number and hash, which stand for all the chain up to it."""

    record: int
    hash: str

    def __str__(self) -> str:
        return f"{self.record}:{self.hash}"


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def hash_of(event: AuditRecord) -> str:
    return digest([getattr(event, name) for name in _HASHED])


def record(session: Session, kind: str, study: Study | None, **body: object) -> None:
    """Append a record, in the same write transaction as what it tells of."""
    last = head(session)
    text = canonical({**body, "study_uid": study.study_uid} if study else body)
    values = [last.record + 1, now().isoformat(timespec="microseconds"), kind, study and study.id, text, last.hash]
    session.connection().execute(_APPEND, dict(zip(_HASHED, values, strict=True), hash=digest(values)))


def head(session: Session) -> Checkpoint:
    last = session.connection().execute(_LAST).first()
    return Checkpoint(*last) if last else Checkpoint(0, GENESIS)


def events(session: Session, *conditions: ColumnElement[bool]) -> Iterator[AuditRecord]:
    yield from session.scalars(
        select(AuditRecord).where(*conditions).order_by(AuditRecord.id).execution_options(yield_per=500)
    )


def about(session: Session, study_id: int, *kinds: str) -> list[AuditRecord]:
    """Sorted here: asked for an order, PostgreSQL may walk the whole chain in it."""
    found = session.scalars(select(AuditRecord).where(AuditRecord.study_id == study_id))
    return sorted((event for event in found if event.kind in kinds or not kinds), key=lambda event: event.id)


def of_study(session: Session, uid_or_accession: str) -> list[AuditRecord]:
    named = (Study.study_uid == uid_or_accession, Study.has_accession(uid_or_accession)) if uid_or_accession else ()
    studies = {study for condition in named for study in session.scalars(select(Study.id).where(condition))}
    return sorted((event for study in studies for event in about(session, study)), key=lambda event: event.id)


def removal(session: Session, after: AuditRecord, sha256: str) -> str | None:
    """If a later record of the same study accounts for a file that is gone, its kind."""
    removals = about(session, after.study_id or 0, "expired", "pruned", "erased")
    return next((event.kind for event in removals if event.id > after.id and sha256 in event.body), None)


def as_json(event: AuditRecord) -> dict[str, Any]:
    return {"record": event.id, "at": event.at, "kind": event.kind, **json.loads(event.body), "hash": event.hash}
