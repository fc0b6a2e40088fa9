"""One model reads one study's images. The daemon's workers and `wetread read` both come here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.header import Header
from dicom_node.pixels import decode
from dicom_node.sr.coded import coded_document
from dicom_node.sr.document import Document
from dicom_node.sr.report import Algorithm, Concept, Finding, ImageResult, Report
from dicom_node.sr.text import text_document
from models.bundles import Bundle
from models.manifest import Manifest
from models.reader import Reader
from worker import VERSION
from worker.ledger.audit import digest


@dataclass(frozen=True)
class ImageReading:
    result: ImageResult
    details: dict[str, Any] = field(default_factory=dict)
    """How the pixels were prepared and judged."""

    def as_json(self) -> dict[str, Any]:
        return {
            "sop_instance_uid": self.result.header.sop_instance_uid,
            "status": self.result.status,
            "reason": self.result.reason,
            "scores": {finding.label: finding.score for finding in self.result.findings},
            **self.details,
        }


def read_image(reader: Reader, header: Header, path: Path) -> ImageReading:
    manifest = reader.bundle.manifest
    if objection := _objection(header, manifest):
        return ImageReading(ImageResult(header, "declined", objection))
    try:
        with path.open("rb") as stream:
            decoded = decode(stream)
    except UnsupportedError as error:
        return ImageReading(ImageResult(header, "declined", str(error)))
    except UnreadableError as error:
        return failure(header, str(error))
    verdict = reader.read(decoded.picture)
    details = {"window": decoded.window, "input_sha256": verdict.input_sha256, "distance": verdict.distance}
    if verdict.refusal:
        return ImageReading(ImageResult(header, "declined", verdict.refusal), details)
    return ImageReading(ImageResult(header, "done", findings=_findings(manifest, verdict.scores)), details)


def failure(header: Header, reason: str) -> ImageReading:
    return ImageReading(ImageResult(header, "failed", reason))


def report_of(bundle: Bundle, readings: Sequence[ImageReading]) -> Report:
    manifest, figures = bundle.manifest, bundle.manifest.figures[0]
    performance = (
        f"Measured on {figures.images} {figures.split} images of {figures.data}: mean AUC with 95% interval "
        f"{figures.mean_auc}. Performance on other images may be lower. Scores are not probabilities."
    )
    site = Concept(manifest.site.code, manifest.site.meaning)
    algorithm = Algorithm(manifest.name, manifest.title, bundle.digest, VERSION, site, performance)
    return Report(algorithm, [reading.result for reading in readings])


def documents_of(report: Report) -> list[Document]:
    """With no scores there is nothing to code, but silence would read as "nothing found"."""
    return [text_document(report), *([coded_document(report)] if report.status == "done" else [])]


def fingerprint(readings: Sequence[ImageReading]) -> str:
    """Equal for the same inputs to the model, however they were encoded and whatever was left out beside them."""
    read = {reading.details["input_sha256"] for reading in readings if reading.result.status == "done"}
    unread = {
        f"{reading.result.header.sop_instance_uid} {reading.result.status}"
        for reading in readings
        if reading.result.status == "failed" or (reading.result.status == "declined" and not read)
    }
    return digest(sorted(read | unread))


def findings_as_json(report: Report) -> list[dict[str, Any]]:
    return [
        {"label": finding.label, "score": finding.score, "threshold": finding.threshold, "flagged": finding.flagged}
        for finding in report.findings
    ]


def _objection(header: Header, manifest: Manifest) -> str | None:
    """What the header can rule out. It can never rule an image in: the pixels decide that."""
    minimum_age = manifest.suitability.minimum_age
    if header.for_processing:
        return "it is a raw FOR PROCESSING image, and the model reads images for presentation"
    if (view := header.text("ViewPosition").upper()) in manifest.suitability.excluded_views:
        return f"its view is {view}, and the model reads {manifest.suitability.subject}"
    if header.age_years is not None and header.age_years < minimum_age:
        return f"the patient is under {minimum_age}, and the model is for adults"
    return None


def _findings(manifest: Manifest, scores: Sequence[float]) -> list[Finding]:
    findings = []
    for label, score in zip(manifest.labels, scores, strict=True):
        measured = manifest.figures[0].labels[label.name]
        performance = "not assessed" if label.threshold is None else "sensitivity not measured"
        if measured.sensitivity is not None and measured.specificity is not None:
            performance = (
                f"sensitivity {measured.sensitivity:.0%} of {measured.positives} cases, "
                f"specificity {measured.specificity:.0%}"
            )
        findings.append(Finding(label.name, Concept(label.code, label.meaning), score, label.threshold, performance))
    return findings
