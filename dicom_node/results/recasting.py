"""An SR in another class, for an archive that lacks the one that it was made in."""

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
"""Each can hold any of our SRs, but for a slide's coordinates. They are tried in this order."""


def possible_classes(made_in: str, chosen: str | None) -> list[str]:
    if made_in not in (uid.BasicTextSRStorage, *SR_CLASSES.values()):
        return [made_in]
    return [SR_CLASSES[chosen]] if chosen else [made_in, *SR_CLASSES.values()]


def recast_reference(reference: Reference, sop_class: str) -> Reference:
    """An object of another class is another instance. Its UID is the same each time, so a retry doubles nothing."""
    if sop_class == reference.sop_class_uid:
        return reference
    derived = uuid.uuid5(uuid.NAMESPACE_OID, f"{reference.sop_instance_uid} {sop_class}")
    return replace(reference, sop_class_uid=str(sop_class), sop_instance_uid=f"2.25.{derived.int}")


def recast(content: bytes, sop_class: str) -> bytes:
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
    if sop_class != uid.Comprehensive3DSRStorage and b"SCOORD3D" in content:  # Parsing a large tree takes seconds.
        for section in (item for item in document.ContentSequence if "ContentSequence" in item):
            section.ContentSequence = [group for group in section.ContentSequence if not _is_region(group)]
    document.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def _is_region(group: Dataset) -> bool:
    return any(item.ValueType == "SCOORD3D" for item in group.get("ContentSequence", ()))
