"""Key Object Selections (PS3.3 A.35.4, PS3.16 TID 2010): the frames to look at, and the rejection note."""

from collections.abc import Sequence

from pydicom import Dataset

from dicom_node.dataset.encoding import fill
from dicom_node.dataset.header import Header
from dicom_node.dataset.rejections import TITLES
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects import templates
from dicom_node.results.objects.common import ResultObject, blank_object, finish, hierarchy
from dicom_node.results.objects.templates import dcm, template
from dicom_node.results.presentation.wording import NOTICE, method, outcome, series_description
from dicom_node.results.report import Algorithm, CodedTerm, Reference, Report, Stamp

_Key = tuple[Reference, int | None]
"""A selected object, and the number of the frame if only one of its frames is meant."""


def key_images(report: Report) -> ResultObject | None:
    """A selection of each flagged single image, and of the strongest frame of each listed event, if there are any."""
    keys: list[_Key] = []
    for image in report.images:
        if image.timeline:
            keys += [(image.reference, event.peak_frame) for _, track in image.tracks for event in track.events]
        elif any(finding.flagged for finding in image.findings):
            keys.append((image.reference, None))
    if not keys:
        return None
    document = _document(dcm("113000", "Of Interest"), *report.algorithms)
    about = " ".join([outcome(report), NOTICE, *method(report)])
    _select(document, report.source, about, list(dict.fromkeys(keys)))
    description = series_description(report, "key frames")
    return finish(document, ObjectKind.KEY_IMAGES, description, report.source, report.stamp)


def rejection_note(
    source: Header, code: str, cause: str, results: Sequence[Reference], replaced: bool = False
) -> ResultObject:
    """A note that asks a PACS to stop showing some of our objects. Each call makes a new one, with new UIDs.

    `source` gives the patient and study that the objects were filed under, and `code` is a key of `TITLES`.
    If they were only `replaced`, the note's name says so, since the study still has a valid result.
    """
    document = _document(dcm(code, TITLES[code]))
    about = f"wetread withdraws these results: {cause}."
    _select(document, source, about, [(reference, None) for reference in results])
    description = "AI: older results REPLACED" if replaced else "AI results WITHDRAWN"
    return finish(document, ObjectKind.REJECTION, description, source, Stamp())


def _select(document: Dataset, source: Header, about: str, keys: Sequence[_Key]) -> None:
    description = templates.text_item(dcm("113012", "Key Object Description"), about)
    selected = [templates.reference_item(None, reference, frame) for reference, frame in keys]
    evidence = hierarchy(source, (reference for reference, _ in keys))
    fill(document, ContentSequence=[description, *selected], CurrentRequestedProcedureEvidenceSequence=evidence)


@template
def _document(title: CodedTerm, *algorithms: Algorithm) -> Dataset:
    import highdicom as hd

    images = [templates.placeholder_image()]
    content = hd.ko.KeyObjectSelection(templates.code(title), images)
    templates.separated(content[0])
    return blank_object(hd.ko.KeyObjectSelectionDocument, algorithms, evidence=images, content=content)
