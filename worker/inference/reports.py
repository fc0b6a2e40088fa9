"""From a study's readings to its report."""

from collections.abc import Iterator, Sequence
from typing import Any

from dicom_node.results.report import Algorithm, CodedTerm, Finding, Report
from models.bundle.manifest import ConnectedArea, ConnectedMean, Manifest, SustainedEvent, SustainedMean
from models.inference.classifier import Classifier
from worker import VERSION
from worker.audit.hashing import digest
from worker.inference.readers.image_result import ImageReading

_KEYS = ("label", "score", "threshold", "flagged", "borderline", "side")


def report_of(classifier: Classifier, readings: Sequence[ImageReading]) -> Report:
    """The report of these readings, with the bundle that made them."""
    manifest = classifier.manifest
    algorithm = Algorithm(
        manifest.name,
        manifest.title,
        classifier.bundle.digest,
        VERSION,
        CodedTerm(manifest.site.code, manifest.site.meaning),
        " ".join([*_what_was_measured(manifest), *_how_it_reads(manifest)]),
        manifest.training.caveat,
        reads_recordings=manifest.reads == "frames",
        warnings=tuple(_warnings(manifest)),
    )
    return Report(algorithm, [reading.result for reading in readings])


def _warnings(manifest: Manifest) -> Iterator[str]:
    """What a reader must know before trusting a flag of an imported model."""
    if not manifest.figures:
        yield "This model was imported, and its performance was not measured here."
    if not manifest.checks_suitability:
        yield "The image's suitability was not checked: the model scores any image that it is sent."


def _what_was_measured(manifest: Manifest) -> Iterator[str]:
    if not manifest.figures:
        yield "Its performance was not measured here. Its thresholds are those of its card."
        yield "Scores are not probabilities."
        return
    figures = manifest.figures[0]
    name = "mean AUC" if len(figures.labels) > 1 else "AUC"
    if figures.mean_auc.low is not None:
        name += " with 95% interval"
    yield f"Measured on {figures.images} {figures.split} images of {figures.data}: {name} {figures.mean_auc}."
    yield "Performance on other images may be lower. Scores are not probabilities."
    films = figures.films
    if films and films.normal_flagged and films.abnormal_flagged:
        yield (
            f"On those images, {films.normal_flagged.value:.0%} of those with no finding and "
            f"{films.abnormal_flagged.value:.0%} of the others got a flag."
        )


def _how_it_reads(manifest: Manifest) -> Iterator[str]:
    """What the model sees of an image and, for slides and recordings, the rule by which the whole is flagged."""
    if (card := manifest.preprocessing.card) and card.fit == "crop":
        yield "The model sees only the middle of an image that has another shape than its input."
    if scale := manifest.scale:
        assumed = " (an assumed scale)" if scale.assumed else ""
        yield f"The model reads fields {scale.field_microns:.0f} microns wide{assumed}."
        yield "An image that states no pixel spacing is taken to be one field."
    if manifest.reads == "frames":
        yield "The figures are for single frames: performance on whole studies is unmeasured."
    rule = manifest.study_rule
    if isinstance(rule, ConnectedMean) and rule.declines:
        yield "The model reads single fields, and declines whole slides."
    elif isinstance(rule, ConnectedMean):
        yield (
            f"A slide is scored by the mean of its highest connected area of {rule.extent} fields. "
            "A slide of very few fields needs fewer."
        )
    elif isinstance(rule, SustainedMean):
        yield (
            f"A recording, or a series of single frames, is scored by the highest mean of {rule.extent} frames in a "
            "row. A very short one needs fewer."
        )
    elif isinstance(rule, ConnectedArea):
        yield (
            f"A slide is flagged if a connected area of {rule.extent} or more fields reaches the threshold. "
            "A slide of very few fields needs fewer."
        )
    elif isinstance(rule, SustainedEvent):
        yield (
            f"A recording, or a series of single frames, is flagged if {rule.extent} of {rule.window} frames in a row "
            "reach the threshold. A very short one needs fewer."
        )
    elif manifest.reads != "images":
        whole, part = ("slide", "field") if manifest.reads == "tiles" else ("recording", "frame")
        yield f"A {whole} has the score of its highest {part}, so among many some false flags are to be expected."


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
    """The study's findings, as `--json` prints them."""
    return [_as_json(finding, report) for finding in report.findings]


def _as_json(finding: Finding, report: Report) -> dict[str, Any]:
    said: dict[str, Any] = {name: getattr(finding, name) for name in _KEYS}
    said["regions"] = [list(region) for region in finding.regions]
    if finding.regions:
        image = next(image for image in report.images if finding in image.findings)
        said["sop_instance_uid"] = image.header.sop_instance_uid
    if finding.unvalidated:
        said["unvalidated"] = True
    return said
