"""The result for people: a Basic Text SR (PS3.3 A.35.1) with a Basic Diagnostic Imaging Report (PS3.16 TID 2000)."""

from pydicom import Dataset
from pydicom.uid import BasicTextSRStorage

from dicom_node.dataset.encoding import fill
from dicom_node.dataset.header import printable
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.common import ResultObject, blank_sr, finish_sr
from dicom_node.results.objects.templates import (
    PLACEHOLDER_TEXT,
    code,
    dcm,
    device_observer,
    language,
    section,
    template,
)
from dicom_node.results.presentation.draft import word_draft
from dicom_node.results.presentation.wording import Wording, series_description, word
from dicom_node.results.report import Algorithm, CodedTerm, Report

_TITLE = CodedTerm("18748-4", "Diagnostic Imaging Report", "LN")
# For each section: its heading, and the name of its items.
_SUMMARY = (dcm("121072", "Impressions"), dcm("121073", "Impression"))
_IMAGES = (dcm("121070", "Findings"), dcm("121071", "Finding"))
_METHOD = (dcm("121064", "Current Procedure Descriptions"), dcm("121065", "Procedure Description"))


def wording_of(report: Report) -> Wording:
    """The text of a report's SR: its draft if it has one, or else its findings."""
    return word_draft(report, report.draft) if report.draft else word(report)


def text_document(report: Report) -> ResultObject:
    """A report's text SR. That of a model that writes drafts goes into a series of its own."""
    wording = wording_of(report)
    summary, method = _paragraph(_SUMMARY, wording.summary), _paragraph(_METHOD, wording.method)
    if wording.findings_first:
        # A draft has an item for each sentence, so that a reporting system can take them one by one.
        sections = [_running(section(*_IMAGES, wording.images)), summary, method]
    else:
        sections = [summary, _paragraph(_IMAGES, wording.images), method] if wording.images else [summary, method]
    document = _document(*report.algorithms)
    document.ContentSequence.extend(sections)
    kind = ObjectKind.DRAFT if report.classifier else ObjectKind.TEXT
    return finish_sr(document, kind, series_description(report), report)


def _paragraph(names: tuple[CodedTerm, CodedTerm], lines: list[str]) -> Dataset:
    """A section with all its lines in one item (PS3.3 C.17.3). An item for each would take far more of the screen."""
    container = section(*names, [PLACEHOLDER_TEXT])
    fill(container.ContentSequence[0], TextValue="\n".join(map(printable, lines)))
    return _running(container)


def _running(container: Dataset) -> Dataset:
    """Marks a section as running text (PS3.3 C.18.8), so that a viewer does not print a name before each item."""
    return fill(container, ContinuityOfContent="CONTINUOUS")


@template
def _document(*algorithms: Algorithm) -> Dataset:
    """The SR without its sections. Viewers show the language and the observer first, so these are kept short."""
    import highdicom as hd

    root = hd.sr.ContainerContentItem(code(_TITLE), template_id="2000")
    root.ContentSequence = hd.sr.ContentSequence([*language(), *device_observer(algorithms[0].device_uid)])
    # highdicom has no class for a Basic Text SR. An Enhanced SR has the same modules, and only allows more items.
    document = blank_sr(hd.sr.EnhancedSR, algorithms, root)
    document.SOPClassUID = BasicTextSRStorage
    return document
