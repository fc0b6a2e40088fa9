"""The result of reading one image, and the steps that every reader shares."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicom_node.dataset.attributes.age import age_in_years
from dicom_node.dataset.attributes.views import stated_views
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.results.report import CodedTerm, Finding, FlagRecord, ImageResult
from models.bundle.manifest import Label, LabelFigures, Manifest

_UNITS = {"tiles": "single fields", "frames": "single frames"}
"""What the figures of a model that reads slides or recordings were measured on."""

Places = dict[str, dict[str, Any]]
"""For each flagged finding that has a place, its `regions` and its `side`, as the audit record holds them."""


class OtherViewError(UnsupportedError):
    """The header names a view that the model does not read. Beside a frontal film, that is no loss."""


@dataclass(frozen=True)
class ImageReading:
    """One image's result, with the details that only the audit record holds."""

    result: ImageResult
    details: dict[str, Any] = field(default_factory=dict)
    """How the pixels were prepared and judged."""
    structure: NDArray[np.float32] | None = field(default=None, compare=False)
    """For a film that was read beside others: a small picture by which its copies are recognised."""

    def as_json(self) -> dict[str, Any]:
        """The reading as the audit record holds it."""
        recorded: dict[str, Any] = {
            "sop_instance_uid": self.result.header.sop_instance_uid,
            "status": self.result.status,
            "reason": self.result.reason,
            "scores": {finding.label: finding.score for finding in self.result.findings},
        }
        if self.result.slide:
            recorded["slide"] = asdict(self.result.slide)
        if self.result.timeline:
            recorded["recording"] = asdict(self.result.timeline)
        return recorded | self.details


def unread(header: Header, cause: UnreadableError | UnsupportedError) -> ImageReading:
    """The reading of an image that failed or was declined."""
    result = ImageResult(header, "failed" if isinstance(cause, UnreadableError) else "declined", str(cause))
    return ImageReading(result, {"companion": True} if isinstance(cause, OtherViewError) else {})


def check_header(header: Header, manifest: Manifest) -> None:
    """Raise UnsupportedError if the header rules the image out. Only the pixels can rule it in."""
    limits = manifest.suitability
    if header.for_processing:
        raise UnsupportedError("it is a raw FOR PROCESSING image, and the model reads images for presentation")
    if manifest.preprocessing.restores:
        views, age = stated_views(header), age_in_years(header)
    else:  # A stored result replays with the check that it had.
        views, age = [header.text("ViewPosition").upper()], header.age_years
    if view := next((view for view in views if view in limits.excluded_views), None):
        raise OtherViewError(f"its view is {view}, and the model reads {limits.subject}")
    if age is not None and age < limits.minimum_age:
        raise UnsupportedError(f"the patient is under {limits.minimum_age}, and the model is for adults")


def findings(
    manifest: Manifest, scores: Sequence[float], small: bool = False, places: Places | None = None
) -> list[Finding]:
    """A finding for each label, from its score.

    An image that is `small`, with fewer pixels than the network takes, is not what the figures were measured on.
    """
    listed = []
    for label, score in zip(manifest.labels, scores, strict=True):
        place = (places or {}).get(label.name, {})
        finding = Finding(
            label.name,
            CodedTerm(label.code, label.meaning, label.scheme),
            score,
            label.threshold,
            None if label.threshold is None else label.flags(score),
            _performance(manifest, label, small),
            label.unvalidated,
            borderline_threshold=label.borderline_threshold,
            borderline=label.lists(score) and not label.flags(score),
            regions=tuple(map(tuple, place.get("regions", ()))),
            side=place.get("side"),
            tested=_flag_record(manifest, label),
            sensitivity=None if small else _sensitivity(manifest, label),
            few_pixels=small,
        )
        listed.append(finding)
    return listed


def _performance(manifest: Manifest, label: Label, small: bool) -> str:
    """What a result says about how good this finding's flags are."""
    if label.unvalidated:
        return "sensitivity and specificity unknown"
    if label.threshold is None:
        return "not assessed"
    if not manifest.figures:
        return "not measured here"
    if label.borderline_only:
        return "never flagged, as such flags were too rare or too often wrong"
    sensitivity = _sensitivity_in_words(manifest, label, small)
    if (record := _flag_record(manifest, label)) is None:
        return sensitivity
    return f"{record.share:.0%} of its flags were right in testing, {record.correct} of {record.flags}; {sensitivity}"


def _is_measured(manifest: Manifest, label: Label) -> bool:
    """Whether the finding can be flagged, and was measured at its threshold."""
    return bool(manifest.figures) and label.threshold is not None and not (label.unvalidated or label.borderline_only)


def _flag_record(manifest: Manifest, label: Label) -> FlagRecord | None:
    """How many flags were right, over the test splits of all the sources that set the thresholds.

    One source alone has few flags of a finding.
    """
    if not _is_measured(manifest, label):
        return None
    quoted, *others = manifest.figures
    sources = manifest.thresholds.data.split(" and ")
    tests = [quoted, *(figures for figures in others if figures.split == quoted.split and figures.data in sources)]
    tests = [figures for figures in tests if figures.sampling != "unknown"]
    measured = [figures.labels[label.name] for figures in tests if label.name in figures.labels]
    if not (flags := sum(one.flags for one in measured)):
        return None
    return FlagRecord(sum(one.right_flags for one in measured), flags, _UNITS.get(manifest.reads))


def _quoted(manifest: Manifest, label: Label) -> LabelFigures | None:
    """The figures that give a finding's sensitivity. Readers' verdicts on an unknown choice of studies cannot."""
    if not _is_measured(manifest, label) or manifest.figures[0].sampling == "unknown":
        return None
    return manifest.figures[0].labels.get(label.name)


def _sensitivity(manifest: Manifest, label: Label) -> float | None:
    """The share of the finding's cases that was flagged in testing."""
    measured = _quoted(manifest, label)
    return measured.sensitivity.value if measured and measured.sensitivity else None


def _sensitivity_in_words(manifest: Manifest, label: Label, small: bool) -> str:
    if small:
        return "sensitivity unknown, and may be far lower, on an image of so few pixels"
    measured = _quoted(manifest, label)
    if not (measured and measured.sensitivity and measured.specificity):
        return "sensitivity not measured"
    cases = _UNITS.get(manifest.reads, "cases")
    return (
        f"sensitivity {measured.sensitivity.value:.0%} of {measured.positives} {cases}, "
        f"specificity {measured.specificity.value:.0%}"
    )
