"""Why routes passed over a study's objects.

The reasons are in the audit record of an arrival. A study can have 60,000 objects, so only the first of those with the
same reasons records them.
"""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.audit import chain, events, hashing
from worker.db.tables import AuditRecord, Study

_REMEMBERED = 16


def is_new(study: Study, reasons: Mapping[str, list[str]]) -> bool:
    """Whether these reasons are still to be recorded for the study. From now on they count as recorded."""
    if not reasons or (digest := hashing.digest(reasons)[:8]) in study.explained:
        return False
    study.explained = [digest, *study.explained][:_REMEMBERED]
    return True


def of_study(session: Session, study_id: int) -> dict[str, list[str]]:
    """For each reason, the routes that passed over one or more of the study's objects for it."""
    query = select(AuditRecord).where(AuditRecord.study_id == study_id, AuditRecord.body.contains('"passed_over":'))
    reasons: dict[str, list[str]] = {}
    for record in sorted(session.scalars(query), key=lambda record: record.id):
        if isinstance(event := chain.event_of(record), events.Received):
            for reason, routes in event.passed_over.items():
                reasons[reason] = list(dict.fromkeys([*reasons.get(reason, ()), *routes]))
    return reasons
