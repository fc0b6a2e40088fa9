"""Rejection notes: Key Object Selections by which an archive takes objects back."""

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
WITHDRAWN = "a rejection note withdrew it"
_NAMED = "CurrentRequestedProcedureEvidenceSequence.ReferencedSeriesSequence.ReferencedSOPSequence"


@dataclass(frozen=True)
class RejectionNote:
    title: str
    """The code."""
    instances: frozenset[str]


def read_note(header: Header, path: Path) -> RejectionNote | None:
    if header.text("SOPClassUID") != KeyObjectSelectionDocumentStorage or header.ours:
        return None
    if (title := header.text("ConceptNameCodeSequence.CodeValue")) not in TITLES:
        return None
    with suppress(UnreadableError), path.open("rb") as stream:  # A header leaves out long lists.
        header = Header(parse_geometry(stream))
    return RejectionNote(title, frozenset(header.values(f"{_NAMED}.ReferencedSOPInstanceUID")))
