"""Key Object Selections (TID 2010): the frames to look at, and the note that takes a result back."""

from collections.abc import Sequence

from pydicom.uid import KeyObjectSelectionDocumentStorage

from dicom_node.dataset.header import Header
from dicom_node.dataset.rejections import TITLES
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects import items
from dicom_node.results.objects.common import ResultObject, assemble, hierarchy
from dicom_node.results.presentation.wording import NOTICE, method, outcome
from dicom_node.results.report import Algorithm, CodedTerm, Reference, Report, Stamp


def key_images(report: Report) -> ResultObject | None:
    """Each flagged image of one frame, and the strongest frame of each listed event."""
    keys: list[tuple[Reference, int | None]] = []
    for image in report.images:
        keys += [(image.reference, event.peak_frame) for _, track in image.tracks for event in track.events]
        keys += [(image.reference, None)] * (not image.timeline and any(one.flagged for one in image.findings))
    if not (keys := list(dict.fromkeys(keys))):
        return None
    about = " ".join([outcome(report), NOTICE, *method(report)])
    description = f"AI {report.algorithm.task}: flagged frames (unverified)"
    title, source = items.dcm("113000", "Of Interest"), report.source
    return _selection(ObjectKind.KEY_IMAGES, source, report.algorithms, description, title, about, keys, report.stamp)


def rejection_note(source: Header, code: str, cause: str, results: Sequence[Reference]) -> ResultObject:
    """`source` gives the patient and study that the results were filed under."""
    about, keys = f"wetread withdraws these results: {cause}.", [(reference, None) for reference in results]
    return _selection(
        ObjectKind.REJECTION, source, [], "AI results WITHDRAWN", items.dcm(code, TITLES[code]), about, keys, Stamp()
    )


def _selection(
    kind: ObjectKind,
    source: Header,
    algorithms: Sequence[Algorithm],
    description: str,
    title: CodedTerm,
    about: str,
    keys: Sequence[tuple[Reference, int | None]],
    stamp: Stamp,
) -> ResultObject:
    content = [items.text(items.dcm("113012", "Key Object Description"), about)]
    content += [items.image(None, *key) for key in keys]
    return assemble(
        kind,
        KeyObjectSelectionDocumentStorage,
        source,
        algorithms,
        description,
        stamp,
        Modality="KO",
        ReferencedPerformedProcedureStepSequence=[],
        CurrentRequestedProcedureEvidenceSequence=hierarchy(source, (reference for reference, _ in keys)),
        **items.tree(title, content, "2010"),
    )
