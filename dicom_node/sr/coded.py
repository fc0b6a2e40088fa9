"""The coded SR (TID 1500), for machines: one measurement group for each image and finding, region and event."""

from collections.abc import Iterator

import highdicom as hd
import numpy as np
from pydicom import config
from pydicom.sr.coding import Code
from pydicom.uid import UID, Comprehensive3DSRStorage, ComprehensiveSRStorage, generate_uid

from dicom_node.sr.document import PRIVATE_SCHEME, Document, assemble, observer, section
from dicom_node.sr.report import Algorithm, Concept, Finding, ImageResult, Report
from dicom_node.sr.wording import coverage_lines, method, notices, unread

_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
_CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
_PERCENT = Code("%", "UCUM", "Percent")
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_COMMENT = Code("121106", "DCM", "Comment")
_FLAGGED_SHARE = Code("FLAGGED_SHARE", PRIVATE_SCHEME, "Share of the read fields that is flagged")
_FIRST_FRAME = Code("FIRST_FRAME", PRIVATE_SCHEME, "First flagged frame of the event")
_LAST_FRAME = Code("LAST_FRAME", PRIVATE_SCHEME, "Last flagged frame of the event")
_NO_UNITS = Code("1", "UCUM", "no units")
_OUTCOME = Code("OUTCOME", PRIVATE_SCHEME, "Comparison with threshold")
_OUTCOMES = {
    True: Code("FLAGGED", PRIVATE_SCHEME, "Flagged"),
    False: Code("NOT_FLAGGED", PRIVATE_SCHEME, "Not flagged"),
    None: Code("NOT_ASSESSED", PRIVATE_SCHEME, "Not assessed"),
}
"""The standard's Present and Absent would claim more than a score does."""


def coded_document(report: Report) -> Document:
    """Only the 3D class can hold a slide's coordinates. Older archives lack it, so it is used for nothing else."""
    algorithm = report.algorithm
    groups = [_group(algorithm, image, finding) for image in report.images for finding in image.findings]
    regions = [group for image in report.images for group in _region_groups(algorithm, image)]
    groups += [group for image in report.images for group in _event_groups(algorithm, image)]
    root = hd.sr.MeasurementReport(observer(algorithm), _PROCEDURE, imaging_measurements=[*groups, *regions])[0]
    coverage = [line for image in report.images for line in coverage_lines(image)]
    comments = [
        *notices(report),
        *coverage,
        *(unread(image) for image in report.images if image.reason),
        *method(report),
    ]
    root.ContentSequence.append(section(_EVALUATIONS, _COMMENT, comments))
    sop_class = Comprehensive3DSRStorage if regions else ComprehensiveSRStorage
    return assemble(report, root, "coded", sop_class, 9002, "AI coded scores, for machines (unverified)")


def _group(algorithm: Algorithm, image: ImageResult, finding: Finding) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    measurements = [_score(algorithm, finding, finding.score)]
    if image.slide and finding.flagged is not None:
        share = round(100 * image.slide.flagged_fields / image.slide.read_fields, 2)
        measurements.append(hd.sr.Measurement(_FLAGGED_SHARE, share, _PERCENT))
    return _measured(algorithm, image, finding, finding.label, measurements)


def _event_groups(algorithm: Algorithm, image: ImageResult) -> Iterator[hd.sr.MeasurementsAndQualitativeEvaluations]:
    for finding, track in image.tracks:
        for number, event in enumerate(track.events, start=1):
            measurements = [
                _score(algorithm, finding, event.score),
                hd.sr.Measurement(_FIRST_FRAME, event.first_frame, _NO_UNITS),
                hd.sr.Measurement(_LAST_FRAME, event.last_frame, _NO_UNITS),
            ]
            yield _measured(
                algorithm, image, finding, f"{finding.label} event {number}", measurements, event.peak_frame
            )


def _measured(
    algorithm: Algorithm,
    image: ImageResult,
    finding: Finding,
    name: str,
    measurements: list[hd.sr.Measurement],
    frame: int | None = None,
) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    reference = image.reference
    private = UID(reference.sop_class_uid).is_private
    frames = [frame] if frame and not private else None
    source = hd.sr.SourceImageForMeasurementGroup(reference.sop_class_uid, reference.sop_instance_uid, frames)
    if private:
        source.ValueType = "COMPOSITE"  # DCMTK rejects a document whose IMAGE item is of a class that it does not know.
    return hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(generate_uid(None), name),
        finding_type=_code(finding.concept),
        finding_sites=[hd.sr.FindingSite(_code(algorithm.site))],
        measurements=measurements,
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(_OUTCOME, _OUTCOMES[finding.flagged])],
        source_images=[source],
    )


def _region_groups(
    algorithm: Algorithm, image: ImageResult
) -> Iterator[hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations]:
    """Coordinates mean nothing without an origin and a frame of reference. The text SR has them all the same."""
    frame = UID(image.header.text("FrameOfReferenceUID"), config.IGNORE)
    if not (image.slide and image.slide.placed and frame.is_valid):
        return
    for number, region in enumerate(image.slide.regions, start=1):
        (finding,) = image.findings
        polygon = np.array([(x, y, 0) for x, y in (*region.corners_mm, region.corners_mm[0])])
        yield hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(generate_uid(None), f"{finding.label} region {number}"),
            referenced_region=hd.sr.ImageRegion3D(hd.sr.GraphicTypeValues3D.POLYGON, polygon, frame),
            finding_type=_code(finding.concept),
            measurements=[_score(algorithm, finding, region.score)],
            qualitative_evaluations=[hd.sr.QualitativeEvaluation(_OUTCOME, _OUTCOMES[True])],
        )


def _score(algorithm: Algorithm, finding: Finding, score: float) -> hd.sr.Measurement:
    parameters = [finding.performance]
    if finding.threshold is not None:
        parameters.insert(0, f"threshold={finding.threshold * 100:.2f}%")
    identification = hd.sr.AlgorithmIdentification(algorithm.name, algorithm.digest, parameters)
    return hd.sr.Measurement(_CERTAINTY, round(score * 100, 2), _PERCENT, algorithm_id=identification)


def _code(concept: Concept) -> Code:
    return Code(concept.code, concept.scheme, concept.meaning)
