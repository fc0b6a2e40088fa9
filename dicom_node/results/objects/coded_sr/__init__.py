"""The result in codes: a Comprehensive SR (PS3.3 A.35.3) with a Measurement Report (PS3.16 TID 1500).

Programs read its scores, and viewers draw its coordinates over the image.
"""

from pydicom import Dataset

from dicom_node import MANUFACTURER
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects import templates
from dicom_node.results.objects.coded_sr import groups
from dicom_node.results.objects.coded_sr.coordinates import is_drawn_right
from dicom_node.results.objects.coded_sr.items import set_children
from dicom_node.results.objects.common import ResultObject, blank_sr, finish_sr
from dicom_node.results.objects.templates import PLACEHOLDER_TEXT, PLACEHOLDER_UID, code, template
from dicom_node.results.presentation.findings import most_urgent_first
from dicom_node.results.presentation.images import coverage_lines, unread
from dicom_node.results.presentation.wording import method, notices, series_description, standing
from dicom_node.results.report import Algorithm, CodedTerm, Report

_PROCEDURE = CodedTerm("363679005", "Imaging procedure")
_EVALUATIONS = CodedTerm("C0034375", "Qualitative Evaluations", "UMLS")


def coded_document(report: Report) -> ResultObject:
    """A report's coded SR. A viewer opens it on the image of its first group, so the most urgent image comes first.

    Only a Comprehensive 3D SR (PS3.3 A.35.13) can hold a slide's coordinates. Older archives lack that class, so it is
    used for nothing else.
    """
    images = most_urgent_first(report.images)
    findings = [group for image in images for group in groups.of_findings(report, image)]
    events = [group for image in images for group in groups.of_events(report, image)]
    regions = [group for image in images for group in groups.of_further_regions(report, image)]
    on_slides = [group for image in images for group in groups.of_slide_regions(report, image)]
    comments = [
        *standing(report),
        *notices(report),
        *(line for image in report.images for line in coverage_lines(image)),
        *(unread(image) for image in report.images if image.reason),
        *method(report),
    ]
    document = _document(*report.algorithms, in_three_dimensions=bool(on_slides))
    imaging_measurements = document.ContentSequence[-1]
    set_children(imaging_measurements, [*findings, *events, *regions, *on_slides])
    document.ContentSequence.append(templates.section(_EVALUATIONS, groups.COMMENT, comments))
    has_regions = any(finding.regions for image in filter(is_drawn_right, images) for finding in image.findings)
    description = series_description(report, "overlay" if has_regions else "scores")
    return finish_sr(document, ObjectKind.CODED, description, report)


@template
def _document(*algorithms: Algorithm, in_three_dimensions: bool) -> Dataset:
    """The SR up to its Imaging Measurements container, which is last. highdicom demands a group in that."""
    import highdicom as hd

    observer = templates.device_observer(algorithms[0].device_uid, MANUFACTURER, algorithms[0].name)
    placeholder = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(PLACEHOLDER_UID, PLACEHOLDER_TEXT)
    )
    (root,) = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=observer),
        code(_PROCEDURE),
        [placeholder],
        language_of_content_item_and_descendants=templates.language(),
    )
    return blank_sr(hd.sr.Comprehensive3DSR if in_three_dimensions else hd.sr.ComprehensiveSR, algorithms, root)
