"""Retracting results that have been sent: a rejection note (IHE IOCM) for each destination that may hold them.

For a withdrawn result the note names every object. For a replaced one it names those that would still look current.
"""

import logging

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_node.errors import UnreadableError
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.common import ResultObject
from dicom_node.results.objects.key_objects import rejection_note
from dicom_node.results.report import Reference
from worker.audit import chain, events
from worker.db import result_queries
from worker.db.tables import Result
from worker.delivery import destinations, outbox
from worker.settings import Settings
from worker.storage.journal import Files, Journal

log = logging.getLogger(__name__)

_WITHDRAWN = "an image that they rest on was rejected, or belongs to another patient or study"
_WITHDRAWN_BY_OPERATOR = "the operator of wetread withdrew them"
_REPLACED = "a newer result for this study replaces them"


def retract_next(journal: Journal, settings: Settings) -> bool:
    """Make and queue the rejection notes of the result that has waited longest. Returns False if none waits."""
    with journal.database.read() as session:
        waiting = select(Result).where(Result.retraction > "")
        result = session.scalar(waiting.order_by(Result.retraction_since, Result.id).limit(1))
        if result is None:
            return False
        study_uid = result.job.study.study_uid
        cause, held = _to_retract(session, result)
        held = {name: objects for name, objects in held.items() if _takes_notes(session, settings, name)}
    try:
        source = journal.folder.filed_under(result)
        notes = {
            name: rejection_note(source, str(result.retraction), cause, objects, replaced=cause == _REPLACED)
            for name, objects in held.items()
        }
    except (FileNotFoundError, UnreadableError):
        log.error("job %d cannot be recalled, as its stored report is missing or damaged", result.job_id)
        notes = {}
    _queue(journal, result, study_uid, notes)
    return True


def _to_retract(session: Session, result: Result) -> tuple[str, dict[str, list[Reference]]]:
    """The cause, and for each destination the objects that its note must name."""
    successor = result_queries.latest(session, result.job.study_id, result.job.deployment)
    if result.withdrawn or successor is None:
        return _WITHDRAWN_BY_OPERATOR if result.withdrawn_by else _WITHDRAWN, outbox.possibly_held(session, result)
    return _REPLACED, outbox.possibly_held(session, result, without=successor.sr_kinds)


def _takes_notes(session: Session, settings: Settings, name: str) -> bool:
    """A destination that has left the settings keeps its note, until an operator says what has become of it."""
    if destinations.current_name(session, name) is None:
        return False
    return name not in settings.wanted_objects or ObjectKind.REJECTION in settings.wanted_objects[name]


def _queue(journal: Journal, seen: Result, study_uid: str | None, notes: dict[str, ResultObject]) -> None:
    """Store and queue the notes, unless the result has changed since it was `seen`. Then they are made again."""
    entries = {name: outbox.entry_for(note) for name, note in notes.items()}
    files = Files(reports={entry["sha256"]: seen.job_id for entry in entries.values()})
    contents = {journal.folder.report(entry["sha256"]): notes[name].content for name, entry in entries.items()}
    with journal.adding(files, contents, study_uid) as session:
        result = session.get_one(Result, seen.id)
        if (result.retraction, result.withdrawn) != (seen.retraction, seen.withdrawn):
            journal.discard(files)
            return
        result.retraction, result.notes = None, [*result.notes, *entries.values()]
        for name, entry in entries.items():
            outbox.add_one(session, result, name, entry)
            event = events.Retracted(
                job=result.job_id, destination=name, sha256=entry["sha256"], sop_instance_uid=entry["sop_instance_uid"]
            )
            chain.append(session, result.job.study, event)
