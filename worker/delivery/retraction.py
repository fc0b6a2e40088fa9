"""Taking back what has gone out: a rejection note for each destination that may hold it.

Of a withdrawn result the note names every object. Of a replaced one it names those that would otherwise look current.
"""

import logging

from sqlalchemy import select

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.key_objects import rejection_note
from worker.audit import chain
from worker.db.tables import Result
from worker.delivery import destinations, outbox
from worker.jobs import results
from worker.settings import Settings
from worker.storage import atomic
from worker.storage.journal import Files, Journal

log = logging.getLogger(__name__)

_WITHDRAWN = "an image that they rest on was rejected, or belongs to another patient or study"
_REPLACED = "a newer result for this study replaces them"


def retract_next(journal: Journal, settings: Settings) -> bool:
    """False if there was nothing to recall. The stored text SR says under which patient the result was filed."""
    with journal.database.read() as session:
        if not (due := session.scalar(select(Result).where(Result.recall > "").limit(1))):
            return False
        title, successor = str(due.recall), results.latest(session, due.job.study_id, due.job.deployment)
        if due.withdrawn or successor is None:
            cause, held = _WITHDRAWN, outbox.possibly_held(session, due)
        else:
            cause, held = _REPLACED, outbox.possibly_held(session, due, without=results.succeeded_kinds(successor))
        in_use = [name for name in held if destinations.current_name(session, name)]
    try:
        source = Header.read(journal.folder.report(due.documents[0]["sha256"]))
        # A destination that has left the settings keeps its note, until an operator says what has become of it.
        takers = [name for name in in_use if ObjectKind.REJECTION in settings.wanted.get(name, [ObjectKind.REJECTION])]
        notes = {name: rejection_note(source, title, cause, held[name]) for name in takers}
    except (FileNotFoundError, UnreadableError):
        log.error("job %d cannot be recalled, as its stored report is missing or damaged", due.job_id)
        notes = {}
    listed = {name: results.listing(note) for name, note in notes.items()}
    with journal.adding(Files(reports={one["sha256"]: due.job_id for one in listed.values()})) as session:
        result = session.get_one(Result, due.id)
        if (result.recall, result.withdrawn) == (title, due.withdrawn):
            result.recall, result.notes = None, [*result.notes, *listed.values()]
            for name, one in listed.items():
                atomic.write(journal.folder.report(one["sha256"]), notes[name].content)
                outbox.add_one(session, result, name, one)
                told = {key: one[key] for key in ("sha256", "sop_instance_uid")}
                chain.record(session, "recalled", result.job.study, job=result.job_id, destination=name, **told)
    return True
