"""The coded SR (TID 1500), for machines: one measurement group for each image and finding, region and event."""

from collections.abc import Iterator

from pydicom import config
from pydicom.uid import UID, Comprehensive3DSRStorage, ComprehensiveSRStorage

from dicom_node import MANUFACTURER
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects import items
from dicom_node.results.objects.common import ResultObject, structured_report
from dicom_node.results.objects.items import CONTAINS, CONTEXT, MODIFIER, PRIVATE_SCHEME, dcm
from dicom_node.results.presentation.wording import coverage_lines, method, notices, standing, unread
from dicom_node.results.report import CodedTerm, Finding, ImageResult, Report

_PROCEDURE = (dcm("121058", "Procedure reported"), CodedTerm("363679005", "Imaging procedure"))
_EVALUATIONS = CodedTerm("C0034375", "Qualitative Evaluations", "UMLS")
_PERCENT, _NO_UNITS = CodedTerm("%", "Percent", "UCUM"), CodedTerm("1", "no units", "UCUM")
_FLAGGED_SHARE = CodedTerm("FLAGGED_SHARE", "Share of the read fields that is flagged", PRIVATE_SCHEME)
_FIRST_FRAME = CodedTerm("FIRST_FRAME", "First flagged frame of the event", PRIVATE_SCHEME)
_LAST_FRAME = CodedTerm("LAST_FRAME", "Last flagged frame of the event", PRIVATE_SCHEME)
_OUTCOME = CodedTerm("OUTCOME", "Comparison with threshold", PRIVATE_SCHEME)
_OUTCOMES = {
    True: CodedTerm("FLAGGED", "Flagged", PRIVATE_SCHEME),
    False: CodedTerm("NOT_FLAGGED", "Not flagged", PRIVATE_SCHEME),
    None: CodedTerm("NOT_ASSESSED", "Not assessed", PRIVATE_SCHEME),
}
"""The standard's Present and Absent would claim more than a score does."""
_LEVEL = CodedTerm("LEVEL", "Comparison with the sensitive threshold", PRIVATE_SCHEME)
_BORDERLINE = CodedTerm("BORDERLINE", "Borderline", PRIVATE_SCHEME)


def coded_document(report: Report) -> ResultObject:
    """Only the 3D class can hold a slide's coordinates. Older archives lack it, so it is used for nothing else."""
    algorithm = report.algorithm
    groups = [group for image in report.images for group in _finding_groups(report, image)]
    groups += [group for image in report.images for group in _event_groups(report, image)]
    regions = [group for image in report.images for group in _region_groups(report, image)]
    comments = [
        *standing(report),
        *notices(report),
        *(line for image in report.images for line in coverage_lines(image)),
        *(unread(image) for image in report.images if image.reason),
        *method(report),
    ]
    content = [
        *items.context(algorithm),
        items.text(dcm("121014", "Device Observer Manufacturer"), MANUFACTURER, CONTEXT),
        items.text(dcm("121015", "Device Observer Model Name"), algorithm.name, CONTEXT),
        items.coded(*_PROCEDURE, MODIFIER),
        items.container(dcm("126010", "Imaging Measurements"), [*groups, *regions]),
        items.section(_EVALUATIONS, dcm("121106", "Comment"), comments),
    ]
    tree = items.tree(dcm("126000", "Imaging Measurement Report"), content, "1500")
    sop_class = Comprehensive3DSRStorage if regions else ComprehensiveSRStorage
    return structured_report(report, ObjectKind.CODED, sop_class, "AI coded scores, for machines (unverified)", tree)


def _finding_groups(report: Report, image: ImageResult) -> Iterator[bytes]:
    for finding in image.findings:
        more = [items.coded(_LEVEL, _BORDERLINE)] if finding.borderline else []
        if image.slide and finding.flagged is not None:
            share = round(100 * image.slide.flagged_fields / image.slide.read_fields, 2)
            more.append(items.number(_FLAGGED_SHARE, share, _PERCENT))
        yield _group(report, image, finding, finding.label, finding.score, [*more, _source(image)])


def _event_groups(report: Report, image: ImageResult) -> Iterator[bytes]:
    for finding, track in image.tracks:
        for number, event in enumerate(track.events, start=1):
            more = [
                items.number(_FIRST_FRAME, event.first_frame, _NO_UNITS),
                items.number(_LAST_FRAME, event.last_frame, _NO_UNITS),
                _source(image, event.peak_frame),
            ]
            yield _group(report, image, finding, f"{finding.label} event {number}", event.score, more)


def _region_groups(report: Report, image: ImageResult) -> Iterator[bytes]:
    """Coordinates mean nothing without an origin and a frame of reference. The text SR has them all the same."""
    frame = UID(image.header.text("FrameOfReferenceUID"), config.IGNORE)
    if not (image.slide and image.slide.placed and frame.is_valid):
        return
    for number, region in enumerate(image.slide.regions, start=1):
        (finding,) = image.findings
        points = [value for x, y in (*region.corners_mm, region.corners_mm[0]) for value in (x, y, 0)]
        shape = {"GraphicType": "POLYGON", "GraphicData": points, "ReferencedFrameOfReferenceUID": frame}
        outline = items.item(CONTAINS, "SCOORD3D", dcm("111030", "Image Region"), **shape)
        yield _group(report, image, finding, f"{finding.label} region {number}", region.score, [outline], "1410")


def _source(image: ImageResult, frame: int | None = None) -> bytes:
    return items.image(dcm("121112", "Source of Measurement"), image.reference, frame)


def _group(
    report: Report,
    image: ImageResult,
    finding: Finding,
    name: str,
    score: float,
    more: list[bytes],
    template: str = "1501",
) -> bytes:
    algorithm = report.algorithm
    threshold = [] if finding.threshold is None else [f"threshold={finding.threshold * 100:.2f}%"]
    if finding.borderline_threshold is not None:
        threshold.append(f"borderline={finding.borderline_threshold * 100:.2f}%")
    identification = [
        items.text(dcm("111001", "Algorithm Name"), algorithm.name, MODIFIER),
        items.text(dcm("111003", "Algorithm Version"), algorithm.digest, MODIFIER),
        *(
            items.text(dcm("111002", "Algorithm Parameters"), one, MODIFIER)
            for one in (*threshold, finding.performance)
        ),
    ]
    content = [
        items.text(dcm("112039", "Tracking Identifier"), name, CONTEXT),
        items.item(
            CONTEXT,
            "UIDREF",
            dcm("112040", "Tracking Unique Identifier"),
            UID=report.stamp.uid(image.reference.series_uid, image.reference.sop_instance_uid, name),
        ),
        items.coded(dcm("121071", "Finding"), finding.concept),
        items.coded(CodedTerm("363698007", "Finding Site"), algorithm.site, MODIFIER),
        items.number(dcm("111012", "Certainty of Finding"), round(score * 100, 2), _PERCENT, identification),
        items.coded(_OUTCOME, _OUTCOMES[finding.flagged]),
        *more,
    ]
    return items.container(dcm("125007", "Measurement Group"), content, template)
