"""Converting an object for an archive that refuses it as it was made.

An SR gets another SOP class (PS3.3 A.35). A compressed picture gets its pixels decoded.
"""

import uuid
from dataclasses import replace
from io import BytesIO

from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames
from pydicom.filereader import read_dataset, read_preamble

from dicom_node.dataset.encoding import file_start, fill, to_bytes
from dicom_node.results.report import Reference

SR_CLASSES = {
    "comprehensive": uid.ComprehensiveSRStorage,
    "enhanced": uid.EnhancedSRStorage,
    "comprehensive-3d": uid.Comprehensive3DSRStorage,
}
"""The classes that can hold any of our SRs, in the order in which they are tried. Only the last holds coordinates."""
COMPRESSED_SYNTAXES = {str(uid.SecondaryCaptureImageStorage): uid.JPEGBaseline8Bit}
"""The SOP classes whose objects may be stored compressed, each with its transfer syntax (PS3.5 A.4.1)."""
_PIXEL_GROUP = 0x0028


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


def uncompressed(content: bytes) -> bytes:
    """One of our files in Explicit VR Little Endian. A file that is not compressed is returned as it is.

    It is the same instance, and still says that it was once compressed (PS3.3 C.7.6.1.1.5). Only the pixels and their
    description are written anew, so the patient's elements keep their bytes.
    """
    picture = dcmread(BytesIO(content))
    if not picture.file_meta.TransferSyntaxUID.is_compressed:
        return content
    (frame,) = generate_frames(picture.PixelData, number_of_frames=1)
    pixels = Image.open(BytesIO(frame), formats=["JPEG"]).tobytes()
    # Group 0028 comes after all of the patient and the study, and holds only our own values.
    stream = BytesIO(content)
    read_preamble(stream, force=False)
    read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    first = stream.tell()
    read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group >= _PIXEL_GROUP)
    rest = fill(Dataset(picture[_PIXEL_GROUP << 16 :]), PhotometricInterpretation="RGB", PixelData=pixels)
    start = file_start(picture.SOPClassUID, picture.SOPInstanceUID, uid.ExplicitVRLittleEndian)
    return start + content[first : stream.tell()] + to_bytes(rest)
