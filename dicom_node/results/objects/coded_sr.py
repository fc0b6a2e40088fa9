"""The result for programs: a Comprehensive SR (PS3.3 A.35.3) with a Measurement Report (PS3.16 TID 1500).

It has a measurement group (TID 1501) for each finding of each image, and for each event of a recording. Each region of
a slide has a planar group (TID 1410).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydicom import Dataset, config
from pydicom.uid import UID

from dicom_node import MANUFACTURER
from dicom_node.dataset.encoding import fill, from_bytes, to_bytes
from dicom_node.dataset.header import printable
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects import templates
from dicom_node.results.objects.common import ResultObject, blank_sr, finish_sr
from dicom_node.results.objects.templates import PLACEHOLDER_TEXT, PLACEHOLDER_UID, PRIVATE_SCHEME, code, dcm, template
from dicom_node.results.presentation.wording import coverage_lines, method, notices, standing, unread
from dicom_node.results.report import Algorithm, CodedTerm, Finding, ImageResult, Report

_PROCEDURE = CodedTerm("363679005", "Imaging procedure")
_EVALUATIONS = CodedTerm("C0034375", "Qualitative Evaluations", "UMLS")
_COMMENT = dcm("121106", "Comment")
_CERTAINTY = dcm("111012", "Certainty of Finding")
_SOURCE = dcm("121112", "Source of Measurement")
_PERCENT = CodedTerm("%", "Percent", "UCUM")
_NO_UNITS = CodedTerm("1", "no units", "UCUM")
_FLAGGED_SHARE = CodedTerm("FLAGGED_SHARE", "Share of the read fields that is flagged", PRIVATE_SCHEME)
_FIRST_FRAME = CodedTerm("FIRST_FRAME", "First flagged frame of the event", PRIVATE_SCHEME)
_LAST_FRAME = CodedTerm("LAST_FRAME", "Last flagged frame of the event", PRIVATE_SCHEME)
_OUTCOME = CodedTerm("OUTCOME", "Comparison with threshold", PRIVATE_SCHEME)
_OUTCOMES = {
    True: CodedTerm("FLAGGED", "Flagged", PRIVATE_SCHEME),
    False: CodedTerm("NOT_FLAGGED", "Not flagged", PRIVATE_SCHEME),
    None: CodedTerm("NOT_ASSESSED", "Not assessed", PRIVATE_SCHEME),
}
"""The code for each value of `Finding.flagged`. The standard's Present and Absent would claim too much."""
_LEVEL = CodedTerm("LEVEL", "Comparison with the sensitive threshold", PRIVATE_SCHEME)
_BORDERLINE = CodedTerm("BORDERLINE", "Borderline", PRIVATE_SCHEME)


def coded_document(report: Report) -> ResultObject:
    """A report's coded SR.

    Only a Comprehensive 3D SR (PS3.3 A.35.13) can hold a slide's coordinates. Older archives lack that class, so it is
    used for nothing else.
    """
    findings = [group for image in report.images for group in _finding_groups(report, image)]
    events = [group for image in report.images for group in _event_groups(report, image)]
    regions = [group for image in report.images for group in _region_groups(report, image)]
    comments = [
        *standing(report),
        *notices(report),
        *(line for image in report.images for line in coverage_lines(image)),
        *(unread(image) for image in report.images if image.reason),
        *method(report),
    ]
    document = _document(*report.algorithms, with_coordinates=bool(regions))
    imaging_measurements = document.ContentSequence[-1]
    fill(imaging_measurements, ContentSequence=[*findings, *events, *regions])
    document.ContentSequence.append(templates.section(_EVALUATIONS, _COMMENT, comments))
    return finish_sr(document, ObjectKind.CODED, "AI coded scores, for machines (unverified)", report)


def _finding_groups(report: Report, image: ImageResult) -> Iterator[Dataset]:
    source = from_bytes(to_bytes(templates.reference_item(_SOURCE, image.reference)))  # Encoded once for all groups.
    for finding in image.findings:
        group = _group(report, image, finding, finding.label, finding.score)
        if finding.borderline:
            group.ContentSequence.append(_evaluation(_LEVEL, _BORDERLINE))
        if image.slide and finding.flagged is not None:
            share = _in_percent(image.slide.flagged_fields / image.slide.read_fields)
            group.ContentSequence.append(_with_value(_measurement(_FLAGGED_SHARE, _PERCENT), share))
        group.ContentSequence.append(source)
        yield group


def _event_groups(report: Report, image: ImageResult) -> Iterator[Dataset]:
    for finding, track in image.tracks:
        for number, event in enumerate(track.events, start=1):
            group = _group(report, image, finding, f"{finding.label} event {number}", event.score)
            group.ContentSequence.append(_with_value(_measurement(_FIRST_FRAME, _NO_UNITS), event.first_frame))
            group.ContentSequence.append(_with_value(_measurement(_LAST_FRAME, _NO_UNITS), event.last_frame))
            group.ContentSequence.append(templates.reference_item(_SOURCE, image.reference, event.peak_frame))
            yield group


def _region_groups(report: Report, image: ImageResult) -> Iterator[Dataset]:
    """A group for each region of a slide that has an origin and a frame of reference.

    Without those, coordinates would mean nothing to a program. The text SR gives them all the same.
    """
    frame_of_reference = UID(image.header.text("FrameOfReferenceUID"), config.IGNORE)
    if not (image.slide and image.slide.placed and frame_of_reference.is_valid):
        return
    for number, region in enumerate(image.slide.regions, start=1):
        (finding,) = image.findings
        group = _group(report, image, finding, f"{finding.label} region {number}", region.score, planar=True)
        closed = [*region.corners_mm, region.corners_mm[0]]
        points = [value for x, y in closed for value in (x, y, 0)]
        outline = group.ContentSequence[-1]
        fill(outline, GraphicData=points, ReferencedFrameOfReferenceUID=frame_of_reference)
        yield group


def _group(
    report: Report, image: ImageResult, finding: Finding, name: str, score: float, planar: bool = False
) -> Dataset:
    """A measurement group with its tracking identifier, its finding, its score and its outcome."""
    group = _blank_group(report.algorithm, finding.concept, _parameters(finding), _OUTCOMES[finding.flagged], planar)
    identifier, unique_identifier, _finding, _site, certainty, *_ = group.ContentSequence
    reference = image.reference
    fill(identifier, TextValue=printable(name))
    fill(unique_identifier, UID=report.stamp.uid(reference.series_uid, reference.sop_instance_uid, name))
    _with_value(certainty, _in_percent(score))
    return group


def _parameters(finding: Finding) -> tuple[str, ...]:
    """A finding's thresholds and measured performance, as Algorithm Parameters (TID 4019)."""
    parameters = []
    if finding.threshold is not None:
        parameters.append(f"threshold={finding.threshold * 100:.2f}%")
    if finding.borderline_threshold is not None:
        parameters.append(f"borderline={finding.borderline_threshold * 100:.2f}%")
    return (*parameters, printable(finding.performance))


def _in_percent(fraction: float) -> float:
    """A fraction in percent. It is rounded, since viewers print every digit."""
    return round(float(fraction) * 100, 2)


def _with_value(measurement: Dataset, value: float) -> Dataset:
    """Sets the number of a NUM item, and returns the item."""
    fill(measurement.MeasuredValueSequence[0], NumericValue=str(value))
    return measurement


@template
def _document(*algorithms: Algorithm, with_coordinates: bool) -> Dataset:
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
    return blank_sr(hd.sr.Comprehensive3DSR if with_coordinates else hd.sr.ComprehensiveSR, algorithms, root)


@template
def _blank_group(
    algorithm: Algorithm, concept: CodedTerm, parameters: tuple[str, ...], outcome: CodedTerm, planar: bool
) -> Dataset:
    import highdicom as hd

    identification = hd.sr.AlgorithmIdentification(algorithm.name, algorithm.digest, parameters)
    content: dict[str, Any] = {
        "tracking_identifier": hd.sr.TrackingIdentifier(PLACEHOLDER_UID, PLACEHOLDER_TEXT),
        "finding_type": code(concept),
        "finding_sites": [hd.sr.FindingSite(code(algorithm.site))],
        "measurements": [hd.sr.Measurement(code(_CERTAINTY), 0, code(_PERCENT), algorithm_id=identification)],
        "qualitative_evaluations": [hd.sr.QualitativeEvaluation(code(_OUTCOME), code(outcome))],
    }
    if planar:
        triangle = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 0)], float)
        outline = hd.sr.ImageRegion3D("POLYGON", triangle, PLACEHOLDER_UID)
        (group,) = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(referenced_region=outline, **content)
    else:
        (group,) = hd.sr.MeasurementsAndQualitativeEvaluations(**content)
    return templates.separated(group)


@template
def _measurement(name: CodedTerm, unit: CodedTerm) -> Dataset:
    """A NUM item (TID 300). For a float, highdicom would add a Floating Point Value, which is not filled in."""
    import highdicom as hd

    return hd.sr.Measurement(code(name), 0, code(unit))[0]


@template
def _evaluation(name: CodedTerm, value: CodedTerm) -> Dataset:
    import highdicom as hd

    return hd.sr.QualitativeEvaluation(code(name), code(value))[0]
