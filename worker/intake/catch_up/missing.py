"""Comparing one study in an archive with what has arrived of it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_node import MANUFACTURER
from dicom_node.dataset.header import Header
from dicom_node.net.query_retrieve import Archive
from worker.audit import chain
from worker.db import result_queries
from worker.db.tables import ErasedUid, Study, now
from worker.delivery import outbox
from worker.intake.catch_up.wanted import SERIES_KEYS, STUDY_KEYS, USUAL_CLASSES, Wanted, attributes_of
from worker.intake.records import pulls

_KEY_OBJECTS = "KO"
"""The modality of a rejection note. Without the notes, we would read images that the archive has rejected."""


@dataclass
class KnownObjects:
    """What we have, or once had, of one study."""

    arrived: set[str] = field(default_factory=set)
    """The SOP Instance UIDs of all that ever arrived. The audit chain has them, even if the files were removed."""
    ours: set[str] = field(default_factory=set)
    """Those of our own results that the archive may hold."""
    our_series: set[str] = field(default_factory=set)
    erased: bool = False
    arriving: bool = False
    """More of it may be on its way, sent by the archive itself or asked for by `wetread pull`."""

    @classmethod
    def of(cls, session: Session, study_uid: str, destination: str) -> "KnownObjects":
        """What is known of a study, under all its patients. `destination` names the archive."""
        parts = session.scalars(select(Study).filter_by(study_uid=study_uid)).all()
        was_erased = session.scalar(select(ErasedUid.id).filter_by(uid=study_uid).limit(1)) is not None
        known = cls(
            erased=was_erased and all(part.erased for part in parts),
            arriving=any(part.quiet_at and part.quiet_at > now() for part in parts)
            or pulls.under_way(session, study_uid) is not None,
        )
        for part in parts:
            for record in chain.of_study(session, part.id, "received"):
                known.arrived.add(json.loads(record.body)["sop_instance_uid"])
            for result in result_queries.of_study(session, part):
                known.ours.update(outbox.possibly_sent(session, result).get(destination, ()))
                known.our_series.update(entry.get("series_uid", "") for entry in result.files)
        return known


@dataclass(frozen=True)
class MissingPart:
    """The objects of one series that are to be fetched."""

    series_uid: str
    objects: list[str]
    whole: bool
    """They are all that the series has."""
    notes: bool
    """They are key object selections, and so may be rejection notes."""


def missing_parts(archive: Archive, wanted: Wanted, study: Header, known: KnownObjects) -> list[MissingPart] | None:
    """What the archive has of a study that we want and lack, rejection notes first. None if it lists no series."""
    if not (listed := archive.series(study.study_uid, SERIES_KEYS)):
        return None
    parts = [part for series in listed for part in _of_series(archive, wanted, study, series, known)]
    if not known.arrived and all(part.notes for part in parts):
        return []
    return sorted(parts, key=lambda part: not part.notes)


def _of_series(
    archive: Archive, wanted: Wanted, study: Header, series: Header, known: KnownObjects
) -> Iterator[MissingPart]:
    series_uid, notes = series.text("SeriesInstanceUID"), series.text("Modality") == _KEY_OBJECTS
    attributes = {**attributes_of(study, STUDY_KEYS), **attributes_of(series, SERIES_KEYS)}
    if series_uid in known.our_series or attributes["Manufacturer"].lower() == MANUFACTURER:
        return
    if not (notes or wanted.image(attributes)):
        return
    usual = USUAL_CLASSES.get(attributes["Modality"], "")
    objects = {
        one.sop_instance_uid: one.text("SOPClassUID") or usual for one in archive.objects(study.study_uid, series_uid)
    }
    classes = set(objects.values())
    taken = {sop_class for sop_class in classes if notes or wanted.image(attributes | {"SOPClassUID": sop_class})}
    if lacking := [uid for uid, sop_class in objects.items() if sop_class in taken and uid not in known.arrived]:
        yield MissingPart(series_uid, lacking, len(lacking) == len(objects), notes)
