"""Building all the DICOM objects of one result."""

from dicom_node.results.objects.captures import captures
from dicom_node.results.objects.coded_sr import coded_document
from dicom_node.results.objects.common import ResultObject
from dicom_node.results.objects.key_objects import key_images
from dicom_node.results.objects.text_sr import text_document
from dicom_node.results.report import Report


def build_objects(report: Report) -> list[ResultObject]:
    """With no scores there is nothing to code, but silence would read as "nothing found"."""
    if report.status != "done" or report.classifier:
        return [text_document(report)]
    keys = key_images(report) if report.algorithm.reads_recordings else None
    return [text_document(report), *captures(report), *filter(None, [keys]), coded_document(report)]
