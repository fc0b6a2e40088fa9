"""Converting an SR to another SOP class (PS3.3 A.35), for an archive that refuses the class that it was made in."""

import uuid
from dataclasses import replace
from io import BytesIO

from pydicom import Dataset, dcmread, uid

from dicom_node.results.report import Reference

SR_CLASSES = {
    "comprehensive": uid.ComprehensiveSRStorage,
    "enhanced": uid.EnhancedSRStorage,
    "comprehensive-3d": uid.Comprehensive3DSRStorage,
}
"""The classes that can hold any of our SRs, in the order in which they are tried. Only the last holds coordinates."""


def possible_classes(made_in: str, chosen: str | None) -> list[str]:
    """The SOP classes that an object may be sent in, best first. `chosen` is a destination's key of `SR_CLASSES`."""
    if made_in not in (uid.BasicTextSRStorage, *SR_CLASSES.values()):
        return [made_in]
    return [SR_CLASSES[chosen]] if chosen else [made_in, *SR_CLASSES.values()]


def recast_reference(reference: Reference, sop_class: str) -> Reference:
    """The UIDs that an SR has after `recast`.

    An object of another class is another instance. Its UID is the same each time, so a retry makes no second copy.
    """
    if sop_class == reference.sop_class_uid:
        return reference
    derived = uuid.uuid5(uuid.NAMESPACE_OID, f"{reference.sop_instance_uid} {sop_class}")
    return replace(reference, sop_class_uid=str(sop_class), sop_instance_uid=f"2.25.{derived.int}")


def recast(content: bytes, sop_class: str) -> bytes:
    """One of our SRs as a file of another class, with its predecessors named in that class too.

    A slide's regions are left out if the class cannot hold their coordinates.
    """
    document = dcmread(BytesIO(content))
    new = recast_reference(Reference(document.SOPClassUID, document.SOPInstanceUID, ""), sop_class)
    document.SOPClassUID = document.file_meta.MediaStorageSOPClassUID = uid.UID(sop_class)
    document.SOPInstanceUID = document.file_meta.MediaStorageSOPInstanceUID = uid.UID(new.sop_instance_uid)
    for study in document.get("PredecessorDocumentsSequence", ()):
        for series in study.ReferencedSeriesSequence:
            (earlier,) = series.ReferencedSOPSequence
            old = Reference(earlier.ReferencedSOPClassUID, earlier.ReferencedSOPInstanceUID, "")
            earlier.ReferencedSOPClassUID = sop_class
            earlier.ReferencedSOPInstanceUID = recast_reference(old, sop_class).sop_instance_uid
    # Parsing a large content tree takes seconds, so first look for regions in the bytes.
    if sop_class != uid.Comprehensive3DSRStorage and b"SCOORD3D" in content:
        for section in (item for item in document.ContentSequence if "ContentSequence" in item):
            section.ContentSequence = [group for group in section.ContentSequence if not _is_region(group)]
    buffer = BytesIO()
    document.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def _is_region(group: Dataset) -> bool:
    return any(item.ValueType == "SCOORD3D" for item in group.get("ContentSequence", ()))
