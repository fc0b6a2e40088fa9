"""What reading one image came to."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.header import Header
from dicom_node.results.report import Concept, Finding, ImageResult
from models import registry
from models.manifest import Manifest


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
            **({"slide": asdict(self.result.slide)} if self.result.slide else {}),
            **({"recording": asdict(self.result.timeline)} if self.result.timeline else {}),
            **self.details,
        }


def unread(header: Header, cause: UnreadableError | UnsupportedError) -> ImageReading:
    return ImageReading(ImageResult(header, "failed" if isinstance(cause, UnreadableError) else "declined", str(cause)))


def check_header(header: Header, manifest: Manifest) -> None:
    """What the header can rule out. It can never rule an image in: the pixels decide that."""
    minimum_age = manifest.suitability.minimum_age
    if header.for_processing:
        raise UnsupportedError("it is a raw FOR PROCESSING image, and the model reads images for presentation")
    if (view := header.text("ViewPosition").upper()) in manifest.suitability.excluded_views:
        raise UnsupportedError(f"its view is {view}, and the model reads {manifest.suitability.subject}")
    if header.age_years is not None and header.age_years < minimum_age:
        raise UnsupportedError(f"the patient is under {minimum_age}, and the model is for adults")


def findings(manifest: Manifest, scores: Sequence[float], small: bool = False) -> list[Finding]:
    """An image that is `small`, with fewer pixels than the network takes, is not what the figures were measured on."""
    frames = registry.task(manifest.task).recordings
    listed, cases = [], "single fields" if manifest.scale else "single frames" if frames else "cases"
    for label, score in zip(manifest.labels, scores, strict=True):
        measured = manifest.figures[0].labels.get(label.name)
        performance = "not assessed" if label.threshold is None else "sensitivity not measured"
        if label.unvalidated:
            performance = "sensitivity and specificity unknown"
        elif small and label.threshold is not None:
            performance = "sensitivity unknown, and may be far lower, on an image of so few pixels"
        elif measured and measured.sensitivity and measured.specificity:
            performance = (
                f"sensitivity {measured.sensitivity.value:.0%} of {measured.positives} "
                f"{cases}, specificity {measured.specificity.value:.0%}"
            )
        concept = Concept(label.code, label.meaning, label.scheme)
        listed.append(Finding(label.name, concept, score, label.threshold, performance, label.unvalidated))
    return listed
