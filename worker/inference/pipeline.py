"""The pipeline from a study's images to its report. The daemon, `wetread read` and replay all run this one."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dicom_node.dataset.header import Header
from dicom_node.results.report import Report
from models.inference.classifier import Classifier
from models.inference.runtime.drafter import Drafter
from models.inference.runtime.loading import Loaded
from worker.audit.events import Provenance
from worker.audit.hashing import digest
from worker.inference import reports
from worker.inference.drafts.films import Films
from worker.inference.drafts.writing import drafted, score_again, undrafted, why_no_draft
from worker.inference.readers.image_result import ImageReading
from worker.inference.readers.study import read_images
from worker.inference.timing import timed

Images = Sequence[tuple[Header, Path]]


@dataclass(frozen=True)
class StudyReading:
    """What the pipeline made of one study."""

    report: Report
    images: Sequence[ImageReading]
    fingerprint: str
    """A digest of the decoded inputs, which does not depend on how they were encoded."""
    drafting: dict[str, object] = field(default_factory=dict)
    """Of a draft: its text, which images the drafter saw, and how likely it found the text."""


@dataclass(frozen=True)
class Pipeline:
    """The models of one job: a classifier and, for a draft report, the drafter that follows it."""

    classifier: Classifier
    drafter: Drafter | None

    @classmethod
    def of(
        cls, load: Callable[[str], Loaded], bundle: str, classifier: str | None, precision: str, heat_maps: bool = False
    ) -> "Pipeline":
        """The pipeline of a bundle, by digest. A drafter's bundle also needs the digest of its `classifier`."""
        first = load(classifier or bundle)
        assert isinstance(first, Classifier)
        first = first.at(precision)
        first.heat_maps = heat_maps and classifier is None
        if classifier is None:
            return cls(first, None)
        drafter = load(bundle)
        assert isinstance(drafter, Drafter)
        return cls(first, drafter.at(precision))

    def without(self, disabled: Collection[str]) -> "Pipeline":
        """The same pipeline with these findings left out of every score, heat map and draft."""
        return replace(self, classifier=self.classifier.without(disabled))

    def run(
        self,
        images: Images,
        readings: Sequence[ImageReading] | None = None,
        recorded: Provenance | None = None,
        pruned_flags: Sequence[str] = (),
    ) -> StudyReading:
        """Classify the images, sum them up in a report and, with a drafter, write the draft.

        Given `readings`, the classifier's step is skipped. Given what a job `recorded`, its draft is scored and not
        written again, since the search for a text can turn on the last digit of a score.
        `pruned_flags` are the findings that were flagged on images of the study that are no longer stored.
        """
        if readings is None:
            readings = read_images(self.classifier, images)
        report = replace(reports.report_of(self.classifier, readings), pruned_flags=pruned_flags)
        fingerprint = reports.fingerprint(readings)
        if self.drafter is None:
            return StudyReading(report, readings, fingerprint)
        films = Films(images, self.drafter, self.classifier.manifest.preprocessing)
        if recorded:
            return StudyReading(report, readings, fingerprint, _score_recorded(self.drafter, films, recorded))
        if cause := why_no_draft(self.classifier.manifest):
            return StudyReading(undrafted(self.drafter, report, cause), readings, fingerprint, {"draft": None})
        with timed("draft"):
            report, seen = drafted(self.drafter, report, films, readings)
        fingerprint = digest([fingerprint, seen.get("lateral_sha256")])
        return StudyReading(report, readings, fingerprint, {"draft": report.draft, **seen})


def _score_recorded(drafter: Drafter, films: Films, recorded: Provenance) -> dict[str, object]:
    if not recorded.draft or recorded.frontal is None:
        return {"draft": None}
    return {"draft": recorded.draft, "draft_score": score_again(drafter, films, recorded)}
