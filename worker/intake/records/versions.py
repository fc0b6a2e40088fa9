"""Objects that share a SOP Instance UID: which of them are versions of one image, and which version is read."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from sqlalchemy.orm import Session

from dicom_node.dataset.cleaning import demographics
from dicom_node.dataset.copies import headers_agree, pixels_differ
from dicom_node.dataset.header import Header
from dicom_node.dataset.rejections import PATIENT_SAFETY, WITHDRAWN
from dicom_node.errors import UnreadableError
from worker.audit import chain, events
from worker.db.tables import Instance, Pull, Study
from worker.intake.records import studies
from worker.jobs import results
from worker.storage.local import DataFolder

log = logging.getLogger(__name__)

OUTDATED = "a later version of it has arrived before"
PULLED_COPY = "it is a pulled copy of an image that is already here"


@dataclass(frozen=True)
class Versions:
    """An arriving object, and the stored ones that have its SOP Instance UID."""

    folder: DataFolder
    header: Header
    path: Path
    own: Instance | None
    """Its row, if this very file has come before."""
    others: Sequence[Instance]
    pull: Pull | None

    @cached_property
    def holders(self) -> list[Instance]:
        """The stored versions of the same image that are current, which means that they are read."""
        return [other for other in self.others if other.current and self._same_image(other)]

    def why_set_aside(self, session: Session, study: Study, to_be_sent: bool) -> str | None:
        """Why the object is kept but not read, or None.

        Senders repeat themselves, and that must not undo a correction.
        """
        if self.own and self.own.current:
            return None
        if self.own and not any(other.current for other in self.others):  # What corrected it has been removed since.
            return OUTDATED
        for holder in self.holders:
            if holder.reason == WITHDRAWN:
                continue
            never_sent = not any(decision["destinations"] for decision in holder.decisions.values())
            if to_be_sent and never_sent and holder.pruned and holder.study is study:
                continue  # This is the only version at hand, and no PACS has a result of the other.
            if (self.own and self.own.id < holder.id) or self._repeats_what_was_corrected_by(holder):
                return OUTDATED
            recorded_only = self.pull and not self.pull.send
            if (
                recorded_only
                and holder.study is study
                and not (holder.pruned or studies.last_job_failed(session, study))
            ):
                return PULLED_COPY
        return None

    def take_over(self, session: Session, new: Instance, quiet_at: datetime) -> None:
        """Make `new` the version that is read. All are kept, and a pulled copy takes nothing from another patient."""
        for holder in self.holders:
            older = not new.current or holder.id < new.id
            if older and (holder.study is new.study or not self.pull):
                _displace(session, holder, new, quiet_at)
        if self.own is None:
            for other in self.others:
                if other.current:
                    _record_clash(session, other, new)
        new.current = True

    def _same_image(self, other: Instance) -> bool:
        """Whether a stored object is a version of this image.

        One UID in two series of a study means two films. Under another patient or study, it means two films only if the
        pixels differ.
        """
        series = other.series_uid
        if series is None and (stored := self._stored_header(other)):  # Release 0.1.0 did not record it.
            series = stored.text("SeriesInstanceUID")
        if series in (None, self.header.text("SeriesInstanceUID")):
            return True
        if studies.may_hold(other.study, self.header):
            return False
        return not (other.decisions and pixels_differ(self.folder.instance(other.sha256), self.path))

    def _repeats_what_was_corrected_by(self, holder: Instance) -> bool:
        """Whether it is a file with the wrong patient, name or accession number again, in another transfer syntax."""
        earlier = [self.folder.instance(one.sha256) for one in self.others if one.id < holder.id and not one.current]
        if not any(headers_agree(path, self.path) and not pixels_differ(path, self.path) for path in earlier):
            return False
        if not studies.may_hold(holder.study, self.header):
            return True
        corrected = self._stored_header(holder)
        return corrected is not None and demographics(corrected) != demographics(self.header)

    def _stored_header(self, instance: Instance) -> Header | None:
        with suppress(FileNotFoundError, UnreadableError):
            return Header.read(self.folder.instance(instance.sha256))
        return None


def _displace(session: Session, old: Instance, new: Instance, quiet_at: datetime) -> None:
    old.current = False
    moved = old.study is not new.study
    event = events.Displaced(
        sop_instance_uid=old.sop_instance_uid,
        old_sha256=old.sha256,
        new_sha256=new.sha256,
        moved_to_study=new.study.id if moved else None,
    )
    chain.append(session, old.study, event)
    if moved and old.decisions:
        cause = "an image now belongs to another patient or study"
        results.withdraw(session, old.study, old.sop_instance_uid, PATIENT_SAFETY, cause)
        studies.revise(session, old.study, quiet_at)


def _record_clash(session: Session, old: Instance, new: Instance) -> None:
    uid, elsewhere = old.sop_instance_uid, old.study is not new.study
    chain.append(session, old.study, events.Clashed(sop_instance_uid=uid, old_sha256=old.sha256, new_sha256=new.sha256))
    log.warning("%s is now also the UID of an image of another %s", uid, "patient or study" if elsewhere else "series")
