"""Building all the DICOM objects of one result."""

from collections.abc import Collection

from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.captures import captures
from dicom_node.results.objects.coded_sr import coded_document
from dicom_node.results.objects.common import ResultObject
from dicom_node.results.objects.key_objects import key_images
from dicom_node.results.objects.presentation_state import presentation_states
from dicom_node.results.objects.text_sr import text_document
from dicom_node.results.report import Report


def build_objects(report: Report, wanted: Collection[str] = ()) -> list[ResultObject]:
    """A report's objects, the text SR first. The same report always gives the same bytes.

    A draft has only its text. So has a study that was not read: it has no scores, but silence would look like "nothing
    found". `wanted` are the kinds that the destinations take. It matters only for those of `kinds.ON_REQUEST`.
    """
    objects = [text_document(report)]
    if report.status != "done" or report.classifier:
        return objects
    objects += captures(report)
    if report.algorithm.reads_recordings and (keys := key_images(report)):
        objects.append(keys)
    if ObjectKind.PRESENTATION_STATE in wanted:
        objects += presentation_states(report)
    return [*objects, coded_document(report)]
