"""The Basic Text SR (TID 2000), for people."""

import highdicom as hd
from pydicom.sr.coding import Code
from pydicom.uid import BasicTextSRStorage

from dicom_node.sr.document import Document, assemble, observer, section
from dicom_node.sr.draft import word_draft
from dicom_node.sr.report import Report
from dicom_node.sr.wording import Wording, series_description, word

_TITLE = Code("18748-4", "LN", "Diagnostic Imaging Report")
_ENGLISH = Code("en", "RFC5646", "English")
_SUMMARY = (Code("121072", "DCM", "Impressions"), Code("121073", "DCM", "Impression"))
_IMAGES = (Code("121070", "DCM", "Findings"), Code("121071", "DCM", "Finding"))
_METHOD = (Code("121064", "DCM", "Current Procedure Descriptions"), Code("121065", "DCM", "Procedure Description"))


def wording_of(report: Report) -> Wording:
    return word_draft(report, report.draft) if report.draft else word(report)


def text_document(report: Report) -> Document:
    wording = wording_of(report)
    root = hd.sr.ContainerContentItem(_TITLE, is_content_continuous=False, template_id="2000")
    items = [*hd.sr.LanguageOfContentItemAndDescendants(hd.sr.CodedConcept.from_code(_ENGLISH))]
    items += observer(report.algorithm)
    sections = [section(*_SUMMARY, wording.summary), section(*_IMAGES, wording.images)]
    items += [*(reversed(sections) if wording.findings_first else sections), section(*_METHOD, wording.method)]
    root.ContentSequence = hd.sr.ContentSequence(items)
    return assemble(
        report, root, "text", BasicTextSRStorage, 9003 if report.classifier else 9001, series_description(report)
    )
