"""The Basic Text SR (TID 2000), for people."""

from pydicom.uid import BasicTextSRStorage

from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.common import ResultObject, structured_report
from dicom_node.results.objects.items import context, dcm, section, tree
from dicom_node.results.presentation.draft import word_draft
from dicom_node.results.presentation.wording import Wording, series_description, word
from dicom_node.results.report import CodedTerm, Report

_TITLE = CodedTerm("18748-4", "Diagnostic Imaging Report", "LN")
_SUMMARY = (dcm("121072", "Impressions"), dcm("121073", "Impression"))
_IMAGES = (dcm("121070", "Findings"), dcm("121071", "Finding"))
_METHOD = (dcm("121064", "Current Procedure Descriptions"), dcm("121065", "Procedure Description"))


def wording_of(report: Report) -> Wording:
    return word_draft(report, report.draft) if report.draft else word(report)


def text_document(report: Report) -> ResultObject:
    wording = wording_of(report)
    sections = [section(*_SUMMARY, wording.summary), section(*_IMAGES, wording.images)]
    ordered = [*(reversed(sections) if wording.findings_first else sections), section(*_METHOD, wording.method)]
    content = tree(_TITLE, [*context(report.algorithm), *ordered], "2000")
    kind = ObjectKind.DRAFT if report.classifier else ObjectKind.TEXT
    return structured_report(report, kind, BasicTextSRStorage, series_description(report), content)
