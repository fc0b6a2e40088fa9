"""From a study's readings to its report."""

from collections.abc import Sequence
from typing import Any

from dicom_node.results.report import Algorithm, CodedTerm, Finding, Report
from models.inference.classifier import Classifier
from worker import VERSION
from worker.audit.chain import digest
from worker.inference.readers.image_result import ImageReading

_KEYS = ("label", "score", "threshold", "flagged", "borderline", "side")


def report_of(reader: Classifier, readings: Sequence[ImageReading]) -> Report:
    manifest, figures = reader.manifest, reader.manifest.figures[0]
    performance = (
        f"Measured on {figures.images} {figures.split} images of {figures.data}: "
        f"{'mean ' * (len(figures.labels) > 1)}AUC with 95% interval {figures.mean_auc}. "
        "Performance on other images may be lower. Scores are not probabilities."
    )
    if (films := figures.films) and films.normal_flagged and films.abnormal_flagged:
        performance += (
            f" On those images, {films.normal_flagged.value:.0%} of those with no finding and "
            f"{films.abnormal_flagged.value:.0%} of the others got a flag."
        )
    if scale := manifest.scale:
        performance += (
            f" The model reads fields {scale.field_microns:.0f} microns wide{' (an assumed scale)' * scale.assumed}."
            " An image that states no pixel spacing is taken to be one field."
        )
    if reads_recordings := manifest.reads == "frames":
        performance += " The figures are for single frames: performance on whole studies is unmeasured."
    site = CodedTerm(manifest.site.code, manifest.site.meaning)
    algorithm = Algorithm(
        manifest.name,
        manifest.title,
        reader.bundle.digest,
        VERSION,
        site,
        performance,
        manifest.training.caveat,
        reads_recordings,
    )
    return Report(algorithm, [reading.result for reading in readings])


def fingerprint(readings: Sequence[ImageReading]) -> str:
    """A digest of what was read and what could not be, however it was encoded.

    An image that the model is not meant for, such as a lateral, does not count beside one that was read.
    """
    read = {reading.details["input_sha256"] for reading in readings if reading.result.status == "done"}
    unread = {
        f"{reading.result.header.sop_instance_uid} {reading.result.status}"
        for reading in readings
        if reading.result.status != "done" and not (read and _is_companion(reading))
    }
    return digest(sorted(read | unread))


def _is_companion(reading: ImageReading) -> bool:
    """Whether an image was declined as another view, copy or level of what the model reads."""
    header = reading.result.header
    if reading.result.status != "declined":
        return False
    if "companion" in reading.details:  # Whatever declined it knows best.
        return bool(reading.details["companion"])
    unseen_copy = "DERIVED" in header.text("ImageType").upper() and "input_sha256" not in reading.details
    return unseen_copy or header.for_processing


def findings_as_json(report: Report) -> list[dict[str, Any]]:
    return [_as_json(finding, report) for finding in report.findings]


def _as_json(finding: Finding, report: Report) -> dict[str, Any]:
    said: dict[str, Any] = {name: getattr(finding, name) for name in _KEYS}
    said["regions"] = [list(region) for region in finding.regions]
    if finding.regions:
        image = next(image for image in report.images if finding in image.findings)
        said["sop_instance_uid"] = image.header.sop_instance_uid
    return said | ({"unvalidated": True} if finding.unvalidated else {})
