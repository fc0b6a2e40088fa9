"""The audit chain: each record's hash covers the one before. No record holds a patient's name, ID or birth date."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.ledger.tables import Event, Study, now

GENESIS = "0" * 64


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def hash_of(event: Event) -> str:
    return digest([event.id, event.at, event.kind, event.study_id, event.body, event.previous])


def record(session: Session, kind: str, study: Study | None, **body: object) -> None:
    """Append a record, in the same write transaction as what it tells of."""
    head = session.execute(select(Event.id, Event.hash).order_by(Event.id.desc()).limit(1)).first()
    event = Event(
        id=head.id + 1 if head else 1,
        at=now().isoformat(timespec="microseconds"),
        kind=kind,
        study_id=study.id if study else None,
        body=canonical({**body, "study_uid": study.study_uid} if study else body),
        previous=head.hash if head else GENESIS,
    )
    event.hash = hash_of(event)
    session.add(event)


def events(session: Session, study_uid: str | None = None) -> Iterator[Event]:
    query = select(Event).order_by(Event.id).execution_options(yield_per=500)
    if study_uid is not None:
        query = query.where(Event.study_id.in_(select(Study.id).where(Study.study_uid == study_uid)))
    yield from session.scalars(query)


def as_json(event: Event) -> dict[str, Any]:
    return {"record": event.id, "at": event.at, "kind": event.kind, **json.loads(event.body), "hash": event.hash}
