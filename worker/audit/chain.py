"""The audit chain: a table of records, in which each record's hash covers the record before it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, insert, select
from sqlalchemy.event import listens_for
from sqlalchemy.orm import Session

from worker.audit.events import Event, FilesRemoved, ResultCommitted, parse
from worker.audit.hashing import canonical, digest
from worker.db.coordination import locks
from worker.db.tables import AuditRecord, Study, now

GENESIS = "0" * 64
"""What the first record has in place of an earlier record's hash."""

_HASHED = ("id", "at", "kind", "study_id", "body", "previous")
RECORD_KEYS = (*_HASHED, "hash")
"""The columns of a record."""
_LAST = select(AuditRecord.id, AuditRecord.hash).order_by(AuditRecord.id.desc()).limit(1)
_APPEND = insert(AuditRecord)
_Content = tuple[str, str, int | None, str]
"""What a record holds apart from its place in the chain: `at`, `kind`, `study_id` and `body`."""
_UNWRITTEN = "unwritten records"
_THE_SITE = "of the whole site"
"""In place of a UID, for an event that belongs to no study. Only the site's lock covers it."""


class Checkpoint(NamedTuple):
    """A record's number and hash. They stand for the whole chain up to that record."""

    record: int
    hash: str

    def __str__(self) -> str:
        return f"{self.record}:{self.hash}"


def append(session: Session, study: Study | None, event: Event) -> None:
    """Add an event to the chain. Call this in the same write transaction as the change that it records.

    The record is written just before the commit, so the chain's lock is held only for that.
    """
    locks.require(session, study.study_uid if study else _THE_SITE)
    body = event.body()
    if study:
        body["study_uid"] = study.study_uid
    session.info.setdefault(_UNWRITTEN, []).append((event.kind, study.id if study else None, canonical(body)))


@listens_for(Session, "before_commit")
def _write_records(session: Session) -> None:
    if unwritten := session.info.pop(_UNWRITTEN, None):
        session.flush()
        at = now().isoformat(timespec="microseconds")
        contents = [(at, kind, study_id, body) for kind, study_id, body in unwritten]
        if locks.shares_the_site(session) and session.connection().dialect.name == "postgresql":
            locks.commit_in_turn(session.connection(), map(_appending, contents))
        else:
            _append_alone(session, contents)


def _append_alone(session: Session, contents: Iterable[_Content]) -> None:
    last, rows = head(session), []
    for content in contents:
        values = [last.record + 1, *content, last.hash]
        last = Checkpoint(last.record + 1, digest(values))
        rows.append(dict(zip(_HASHED, values, strict=True), hash=last.hash))
    session.connection().execute(_APPEND, rows)


def _appending(content: _Content) -> str:
    """The statement by which PostgreSQL appends a record by itself, with the hash that `hash_of` gives.

    The content travels as the hexadecimal digits of its canonical JSON, so none of it can be taken for SQL.
    """
    return f"""
        WITH last AS (
            (SELECT id, hash FROM audit_events ORDER BY id DESC LIMIT 1) UNION ALL SELECT 0, '{GENESIS}'
            ORDER BY id DESC LIMIT 1
        )
        INSERT INTO audit_events (id, at, kind, study_id, body, previous, hash)
        SELECT id + 1, fields->>0, fields->>1, CAST(fields->>2 AS integer), fields->>3, hash,
            encode(sha256(convert_to(concat('[', id + 1, ',', content, ',"', hash, '"]'), 'UTF8')), 'hex')
        FROM last, convert_from(decode('{canonical(content)[1:-1].encode().hex()}', 'hex'), 'UTF8') AS content,
            CAST(concat('[', content, ']') AS json) AS fields
    """


def head(session: Session) -> Checkpoint:
    """The checkpoint of the newest record."""
    last = session.connection().execute(_LAST).first()
    return Checkpoint(*last) if last else Checkpoint(0, GENESIS)


def hash_of(record: AuditRecord) -> str:
    """The hash that the record's content gives."""
    return digest([getattr(record, name) for name in _HASHED])


def fits_its_hash(record: Mapping[str, Any]) -> bool:
    """Whether a record that is given by its columns, as in an export, still has the content that was hashed."""
    return bool(record["hash"] == digest([record[name] for name in _HASHED]))


def is_intact(record: AuditRecord) -> bool:
    """Whether the record still has the content that was hashed."""
    return record.hash == hash_of(record)


def event_of(record: AuditRecord) -> Event:
    """The typed event that a record holds."""
    return parse(record.kind, json.loads(record.body))


def result_of(record: AuditRecord) -> ResultCommitted:
    """The event of a record whose kind is `result`."""
    event = event_of(record)
    assert isinstance(event, ResultCommitted)
    return event


def as_json(record: AuditRecord) -> dict[str, Any]:
    """A record as `wetread audit show --json` prints it."""
    return {"record": record.id, "at": record.at, "kind": record.kind, **json.loads(record.body), "hash": record.hash}


def records(session: Session, *conditions: ColumnElement[bool]) -> Iterator[AuditRecord]:
    """The records that meet the conditions, oldest first, read in batches."""
    query = select(AuditRecord).where(*conditions).order_by(AuditRecord.id)
    yield from session.scalars(query.execution_options(yield_per=500))


def of_study(session: Session, study_id: int, *kinds: str) -> list[AuditRecord]:
    """One study's records of these kinds, or of all kinds, oldest first.

    They are sorted here. If PostgreSQL is asked for that order, it may walk the whole chain to get it.
    """
    found = session.scalars(select(AuditRecord).where(AuditRecord.study_id == study_id))
    return sorted((record for record in found if record.kind in kinds or not kinds), key=lambda record: record.id)


def was_removed(session: Session, after: AuditRecord, sha256: str) -> bool:
    """Whether a later record of the same study accounts for the deletion of a file."""
    for record in of_study(session, after.study_id or 0, "expired", "pruned", "erased"):
        if record.id > after.id and is_intact(record):
            event = event_of(record)
            assert isinstance(event, FilesRemoved)
            if sha256 in (*event.inputs, *event.reports, *event.result_documents):
                return True
    return False
