"""The measurement groups of a coded SR.

There is one (PS3.16 TID 1501) for each finding of each image, for each event of a recording, and for a finding's second
and third region. Each region of a slide has a planar group (TID 1410).

A film's regions are not planar groups. OHIF would offer to turn those into the reader's own measurements, without their
labels, and PixelMed's validator rejects a document that mixes the two kinds.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydicom import Dataset, config
from pydicom.uid import UID

from dicom_node.dataset.header import printable
from dicom_node.results.objects import templates
from dicom_node.results.objects.coded_sr import coordinates
from dicom_node.results.objects.coded_sr.coordinates import SOURCE
from dicom_node.results.objects.coded_sr.items import CHILDREN, EncodedItem, item_template
from dicom_node.results.objects.templates import PLACEHOLDER_TEXT, PLACEHOLDER_UID, PRIVATE_SCHEME, code, dcm
from dicom_node.results.presentation.findings import by_urgency, short_name, sided_name
from dicom_node.results.report import Algorithm, CodedTerm, Finding, ImageResult, Report

COMMENT = dcm("121106", "Comment")
_CERTAINTY = dcm("111012", "Certainty of Finding")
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


def of_findings(report: Report, image: ImageResult) -> Iterator[EncodedItem]:
    """A group for each finding of an image. Its score is inferred from its first region, or from the whole image.

    An overlay of the regions alone would hide the flags that have none. So the most urgent of those is outlined with
    the whole image, and has comments that name them.
    """
    if not image.findings:
        return
    source = _source(image)
    frame = next((track.events[0].peak_frame for _, track in image.tracks if track.events), None)
    corners = coordinates.whole_image(image, frame)
    drawn = coordinates.is_drawn_right(image)
    unplaced = [one for one in by_urgency(image.findings) if one.flagged and not (one.regions and drawn)]
    for finding in image.findings:
        inferred_from, comments = corners, []
        if finding.regions:
            inferred_from, comments = coordinates.region(image, finding.regions[0]), [_label(finding)]
        if unplaced and finding is unplaced[0] and not (image.slide or image.timeline):
            outline, comments = coordinates.whole_image(image, outlined=True), _unplaced_comments(unplaced)
            inferred_from = outline + inferred_from if finding.regions else outline
        more = [_evaluation(_LEVEL, _BORDERLINE), *comments] if finding.borderline else comments
        if image.slide and finding.flagged is not None:
            share = _in_percent(image.slide.flagged_fields / image.slide.read_fields)
            more.append(_with_value(_measurement(_FLAGGED_SHARE, _PERCENT), share))
        yield _group(report, image, finding, finding.label, finding.score, inferred_from, [*more, source])


def _source(image: ImageResult, frame: int | None = None) -> EncodedItem:
    return EncodedItem.of(templates.reference_item(SOURCE, image.reference, frame))


def _comment(line: str) -> EncodedItem:
    return EncodedItem.of(templates.text_item(COMMENT, line))


def _label(finding: Finding) -> EncodedItem:
    """The comment that OHIF prints beside an outline. It does not print the coded finding."""
    return _comment(f"AI flag: {sided_name(finding)}")


def _unplaced_comments(unplaced: Sequence[Finding]) -> list[EncodedItem]:
    """OHIF prints five comments at most, one under the other, in the narrow space beside the image."""
    names = [short_name(finding.label) for finding in unplaced]
    if len(names) > 4:
        names[3:] = [f"and {len(names) - 3} more"]
    return [_comment(line) for line in ("Flagged, no outline", *names)]


def of_events(report: Report, image: ImageResult) -> Iterator[EncodedItem]:
    """A group for each listed event of a recording."""
    for finding, track in image.tracks:
        for number, event in enumerate(track.events, start=1):
            outline = coordinates.whole_image(image, event.peak_frame, outlined=True)
            more = [
                _with_value(_measurement(_FIRST_FRAME, _NO_UNITS), event.first_frame),
                _with_value(_measurement(_LAST_FRAME, _NO_UNITS), event.last_frame),
                _comment(f"AI flag: {short_name(finding.label)}"),
                _source(image, event.peak_frame),
            ]
            yield _group(report, image, finding, f"{finding.label} event {number}", event.score, outline, more)


def of_further_regions(report: Report, image: ImageResult) -> Iterator[EncodedItem]:
    """A group for each region of a film's finding after its first. OHIF draws only one region of a score."""
    for finding in image.findings:
        for number, rectangle in enumerate(finding.regions[1:], start=2):
            name, region = f"{finding.label} region {number}", coordinates.region(image, rectangle)
            yield _group(report, image, finding, name, finding.score, region, [_label(finding), _source(image)])


def of_slide_regions(report: Report, image: ImageResult) -> Iterator[EncodedItem]:
    """A group for each region of a slide that has an origin and a frame of reference.

    Without those, coordinates would mean nothing to a program. The text SR gives them all the same.
    """
    frame_of_reference = UID(image.header.text("FrameOfReferenceUID"), config.IGNORE)
    if not (image.slide and image.slide.placed and frame_of_reference.is_valid):
        return
    for number, region in enumerate(image.slide.regions, start=1):
        (finding,) = image.findings
        group = _group(report, image, finding, f"{finding.label} region {number}", region.score, [], [], planar=True)
        closed = [*region.corners_mm, region.corners_mm[0]]
        points = [value for x, y in closed for value in (x, y, 0)]
        *others, outline = group.children
        outline = outline.filled(GraphicData=points, ReferencedFrameOfReferenceUID=frame_of_reference)
        yield group.holding(CHILDREN, [*others, outline])


def _group(
    report: Report,
    image: ImageResult,
    finding: Finding,
    name: str,
    score: float,
    inferred_from: Sequence[EncodedItem],
    more: Sequence[EncodedItem],
    planar: bool = False,
) -> EncodedItem:
    """A measurement group with its tracking identifier, its finding, its score, its outcome, and `more` items."""
    group = _blank_group(report.algorithm, finding.concept, _parameters(finding), _OUTCOMES[finding.flagged], planar)
    identifier, unique_identifier, concept, site, certainty, *others = group.children
    reference = image.reference
    children = [
        identifier.filled(TextValue=printable(name)),
        unique_identifier.filled(UID=report.stamp.uid(reference.series_uid, reference.sop_instance_uid, name)),
        concept,
        site,
        _with_value(certainty, _in_percent(score)).holding(CHILDREN, [*certainty.children, *inferred_from]),
    ]
    return group.holding(CHILDREN, [*children, *others, *more])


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


def _with_value(measurement: EncodedItem, value: float) -> EncodedItem:
    """A NUM item with this number."""
    return measurement.holding("MeasuredValueSequence", [measurement.measured_value.filled(NumericValue=str(value))])


@item_template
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


@item_template
def _measurement(name: CodedTerm, unit: CodedTerm) -> Dataset:
    """A NUM item (TID 300). For a float, highdicom would add a Floating Point Value, which is not filled in."""
    import highdicom as hd

    return hd.sr.Measurement(code(name), 0, code(unit))[0]


@item_template
def _evaluation(name: CodedTerm, value: CodedTerm) -> Dataset:
    import highdicom as hd

    return hd.sr.QualitativeEvaluation(code(name), code(value))[0]
