"""Erased studies that are sent again. They are recognised by their UIDs, which are all that is left of them."""

import logging
from collections.abc import Sequence

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from worker.audit import chain, events
from worker.db.tables import ErasedUid, Instance, ReturnedStudy, Study

log = logging.getLogger(__name__)

_ERASED = select(ErasedUid.study_id).where(ErasedUid.uid.in_([bindparam("study"), bindparam("object")])).limit(1)


def remember(session: Session, study: Study, instances: Sequence[Instance]) -> None:
    """Keep the UIDs of a study that is being erased.

    If another patient has a part of the same study, its UID does not show whose an object is. Then it is left out.
    """
    uids = {instance.sop_instance_uid for instance in instances}
    other_parts = select(Study.id).where(Study.study_uid == study.study_uid, Study.id != study.id, ~Study.erased)
    if not session.scalar(other_parts.limit(1)):
        uids.add(study.study_uid)
    session.add_all(ErasedUid(uid=uid, study_id=study.id) for uid in uids if uid)


def recognise(session: Session, study: Study, sop_instance_uid: str) -> None:
    """If an arriving object belongs to an erased study, record that once, for the operator to see."""
    erased = session.connection().scalar(_ERASED, {"study": study.study_uid, "object": sop_instance_uid})
    if erased is None or session.scalar(select(ReturnedStudy.id).where(ReturnedStudy.study_id == study.id)):
        return
    session.add(ReturnedStudy(study_id=study.id))
    chain.append(session, study, events.StudyReturned(erased_study=erased))
    log.warning("study %s was erased, and has been sent again", study.study_uid)


def undecided(session: Session) -> list[tuple[ReturnedStudy, Study]]:
    """The returned studies that an operator has neither erased again nor decided to keep, oldest first."""
    returned = session.scalars(select(ReturnedStudy).where(~ReturnedStudy.kept).order_by(ReturnedStudy.id))
    pairs = [(one, session.get_one(Study, one.study_id)) for one in returned]
    return [(one, study) for one, study in pairs if not study.erased]
