"""Rejection notes: Key Object Selections with which an archive withdraws objects, as in IHE's IOCM profile."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom.uid import KeyObjectSelectionDocumentStorage

from dicom_node.dataset.files import parse_geometry
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError

QUALITY, PATIENT_SAFETY, RETENTION = "113001", "113037", "113039"
TITLES = {
    QUALITY: "Rejected for Quality Reasons",
    PATIENT_SAFETY: "Rejected for Patient Safety Reasons",
    "113038": "Incorrect Modality Worklist Entry",
    RETENTION: "Data Retention Policy Expired",
}
"""The document titles that make a Key Object Selection a rejection note (PS3.16 CID 7010)."""
WITHDRAWN = "a rejection note withdrew it"
_NAMED = "CurrentRequestedProcedureEvidenceSequence.ReferencedSeriesSequence.ReferencedSOPSequence"


@dataclass(frozen=True)
class RejectionNote:
    """What a rejection note says: why, and which objects it withdraws."""

    title: str
    """The code of its title, a key of `TITLES`."""
    instances: frozenset[str]
    """The SOP Instance UIDs of the withdrawn objects."""


def read_note(header: Header, path: Path) -> RejectionNote | None:
    """Return the rejection note in a file, or None if the object is no such note or is one of wetread's own."""
    if header.text("SOPClassUID") != KeyObjectSelectionDocumentStorage or header.ours:
        return None
    title = header.text("ConceptNameCodeSequence.CodeValue")
    if title not in TITLES:
        return None
    with suppress(UnreadableError), path.open("rb") as stream:  # Parsing only the header skips long lists.
        header = Header(parse_geometry(stream))
    return RejectionNote(title, frozenset(header.values(f"{_NAMED}.ReferencedSOPInstanceUID")))
