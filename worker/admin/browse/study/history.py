"""A study's history: its audit records as steps, from arrival to delivery."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.audit import chain, events, timeline
from worker.db.tables import AuditRecord

_MAX_LINES = 12
_IN_RUNS = ("received", "delivered", "undelivered", "parked")
"""Records of these kinds that follow each other are one step. A study can have 60,000 objects."""


@dataclass(frozen=True)
class Step:
    """One record of a study, or several of one kind in a row."""

    record: int
    at: datetime
    kind: str
    count: int
    summary: str
    details: list[str] = field(default_factory=list)


def history_of(session: Session, study_id: int) -> tuple[list[Step], list[Step]]:
    """What happened to a study, and apart from that its latest views. Both are oldest first."""
    records = sorted(session.execute(select(AuditRecord.id, AuditRecord.kind).where(AuditRecord.study_id == study_id)))
    happened = [record for record in records if record.kind != "viewed"]
    runs = [
        [record.id for record in run]
        for _, run in groupby(happened, lambda record: record.kind if record.kind in _IN_RUNS else record.id)
    ]
    views = [[record.id] for record in records if record.kind == "viewed"][-_MAX_LINES:]
    needed = [number for run in (*runs, *views) for number in run[:_MAX_LINES]]
    loaded = {record.id: record for record in session.scalars(select(AuditRecord).where(AuditRecord.id.in_(needed)))}
    steps = [_step([loaded[number] for number in run[:_MAX_LINES]], len(run)) for run in (*runs, *views)]
    return steps[: len(runs)], steps[len(runs) :]


def _step(first_records: list[AuditRecord], count: int) -> Step:
    first = first_records[0]
    if changed := [record.id for record in first_records if not chain.is_intact(record)]:
        text = f"record {changed[0]} has been changed: verify the audit chain"
        return Step(first.id, datetime.now().astimezone(), "changed", count, text)
    told = [chain.event_of(record) for record in first_records]
    lines = [line for event in told for line in (timeline.summary(event), *timeline.details(event))]
    at = datetime.fromisoformat(first.at)
    if first.kind not in _IN_RUNS:
        return Step(first.id, at, first.kind, 1, lines[0], lines[1 : 1 + 2 * _MAX_LINES])
    senders = (f"from {event.calling_ae}" for event in told if isinstance(event, events.Received))
    deliveries = (event for event in told if isinstance(event, events.DeliveryEvent))
    receivers = (f"to {one.destination}: {one.reason}" if one.reason else f"to {one.destination}" for one in deliveries)
    summary = f"{count:,} object{'s' * (count > 1)} {' and '.join(dict.fromkeys([*senders, *receivers]))}"
    more = [f"and {count - len(told):,} more"] if count > len(told) else []
    return Step(first.id, at, first.kind, count, summary, lines + more)
