"""The models of one job, and what they make of a study."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dicom_node.dataset.header import Header
from dicom_node.results.report import Report
from models.inference.classifier import Classifier
from models.inference.runtime.drafter import Drafter
from models.inference.runtime.loading import Loaded
from worker.audit.chain import digest
from worker.inference import reports
from worker.inference.drafts import drafted
from worker.inference.readers.image_result import ImageReading
from worker.inference.timing import timed


@dataclass(frozen=True)
class StudyReading:
    report: Report
    images: Sequence[ImageReading]
    fingerprint: str
    drafting: dict[str, object] = field(default_factory=dict)
    """What the drafter saw, and how likely it found its text."""


@dataclass(frozen=True)
class Pipeline:
    reader: Classifier
    drafter: Drafter | None

    @classmethod
    def of(
        cls, load: Callable[[str], Loaded], bundle: str, classifier: str | None, precision: str, heat_maps: bool = False
    ) -> "Pipeline":
        reader, drafter = load(classifier or bundle), load(bundle) if classifier else None
        assert isinstance(reader, Classifier)
        assert not isinstance(drafter, Classifier)
        reader = reader.at(precision)
        reader.heat_maps = heat_maps and not drafter
        return cls(reader, drafter and drafter.at(precision))

    @property
    def restores(self) -> bool:
        """Whether films are put upright. A draft must be able to open each one that its classifier read."""
        return any(model.manifest.preprocessing.restores for model in (self.reader, self.drafter) if model)

    def sum_up(self, readings: Sequence[ImageReading], images: Sequence[tuple[Header, Path]]) -> StudyReading:
        report = reports.report_of(self.reader, readings)
        fingerprint = reports.fingerprint(readings)
        if self.drafter is None:
            return StudyReading(report, readings, fingerprint)
        with timed("draft"):
            report, drafting = drafted(self.drafter, report, images, self.restores)
        return StudyReading(report, readings, digest([fingerprint, drafting.get("lateral_sha256")]), drafting)
