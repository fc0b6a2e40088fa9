"""The coded SR (TID 1500), for machines: one measurement group for each image and finding."""

import highdicom as hd
from pydicom.sr.coding import Code
from pydicom.uid import UID, ComprehensiveSRStorage, generate_uid

from dicom_node.sr.document import PRIVATE_SCHEME, Document, assemble, observer, section
from dicom_node.sr.report import Algorithm, Concept, Finding, ImageResult, Report
from dicom_node.sr.wording import NOTICE, method, unread

_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
_CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
_PERCENT = Code("%", "UCUM", "Percent")
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_COMMENT = Code("121106", "DCM", "Comment")
_OUTCOME = Code("OUTCOME", PRIVATE_SCHEME, "Comparison with threshold")
_OUTCOMES = {
    True: Code("FLAGGED", PRIVATE_SCHEME, "Flagged"),
    False: Code("NOT_FLAGGED", PRIVATE_SCHEME, "Not flagged"),
    None: Code("NOT_ASSESSED", PRIVATE_SCHEME, "Not assessed"),
}
"""The standard's Present and Absent would claim more than a score does."""


def coded_document(report: Report) -> Document:
    groups = [_group(report.algorithm, image, finding) for image in report.images for finding in image.findings]
    root = hd.sr.MeasurementReport(observer(report.algorithm), _PROCEDURE, imaging_measurements=groups)[0]
    comments = [NOTICE, *(unread(image) for image in report.images if image.reason), *method(report)]
    root.ContentSequence.append(section(_EVALUATIONS, _COMMENT, comments))
    return assemble(report, root, "coded", ComprehensiveSRStorage, 9002, "AI coded scores, for machines (unverified)")


def _group(algorithm: Algorithm, image: ImageResult, finding: Finding) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    parameters = [finding.performance]
    if finding.threshold is not None:
        parameters.insert(0, f"threshold={finding.threshold * 100:.2f}%")
    score = hd.sr.Measurement(
        _CERTAINTY,
        round(finding.score * 100, 2),
        _PERCENT,
        algorithm_id=hd.sr.AlgorithmIdentification(algorithm.name, algorithm.digest, parameters),
    )
    source = hd.sr.SourceImageForMeasurementGroup(image.reference.sop_class_uid, image.reference.sop_instance_uid)
    if UID(image.reference.sop_class_uid).is_private:
        source.ValueType = "COMPOSITE"  # DCMTK rejects a document whose IMAGE item is of a class that it does not know.
    return hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(generate_uid(None), finding.label),
        finding_type=_snomed(finding.concept),
        finding_sites=[hd.sr.FindingSite(_snomed(algorithm.site))],
        measurements=[score],
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(_OUTCOME, _OUTCOMES[finding.flagged])],
        source_images=[source],
    )


def _snomed(concept: Concept) -> Code:
    return Code(concept.code, "SCT", concept.meaning)
