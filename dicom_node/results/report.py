"""What a result says, before it is put into words or codes.

The field names here are the keys of stored result documents. Read `document` before you rename one.
"""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import combinations
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from pydantic import Field, GetPydanticSchema

from dicom_node.dataset.header import Header, may_be_one_patient
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.recorded_header import RecordableHeader

Status = Literal["done", "declined", "failed"]


@dataclass(frozen=True)
class CodedTerm:
    """A code with its meaning and coding scheme (PS3.3 8.8). The default scheme is SNOMED CT."""

    code: str
    meaning: str
    scheme: str = "SCT"


@dataclass(frozen=True)
class Algorithm:
    """The model that made a result, as the result names it."""

    name: str
    """The bundle's name, such as `chest.nih`."""
    title: str
    digest: str
    """The bundle's SHA-256."""
    software_version: str
    site: CodedTerm
    """The part of the body that it reads."""
    performance: str
    """Its measured performance, in words."""
    caveat: str | None = None
    reads_recordings: bool = False
    """Whether its results include a Key Object Selection of the flagged frames."""
    warnings: tuple[str, ...] = ()
    """Short sentences that every result shows beside its findings, such as that suitability was not checked."""

    @property
    def task(self) -> str:
        """The first part of the bundle's name, such as `chest`."""
        return self.name.partition(".")[0]

    @property
    def device_uid(self) -> str:
        """The model's Device UID. It is the same for one bundle at every site, and new after retraining."""
        return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, self.digest).int}"


@dataclass(frozen=True)
class FlagRecord:
    """How many flags a finding got in testing, and how many of them were correct."""

    correct: int
    flags: int
    """At least 1."""
    unit: str | None = None
    """What was flagged, if not whole images: `single frames` or `single fields`."""

    @property
    def share(self) -> float:
        """The positive predictive value, from 0 to 1."""
        return self.correct / self.flags


@dataclass(frozen=True)
class Finding:
    """One thing that the model looked for in an image, with its score. It does not say that the thing is there."""

    label: str
    concept: CodedTerm
    score: float
    threshold: float | None
    """None when the bundle does not assess this finding."""
    flagged: bool | None
    """Whether the score is at or over the threshold. None when the finding is not assessed."""
    performance: str
    """What was measured at this threshold, in words."""
    unvalidated: bool = False
    """Whether the class was enrolled from a few examples, and never measured."""
    borderline_threshold: float | None = None
    borderline: bool = False
    """Under the threshold, and at or over a second, sensitive one. It is listed, and raises no flag."""
    regions: Sequence[tuple[int, ...]] = ()
    """Left, top, right and bottom in pixels of the stored image, strongest first."""
    side: str | None = None
    """The patient's left or right."""
    tested: FlagRecord | None = None
    """None if it was not measured how often a flag is correct."""
    sensitivity: float | None = None
    """The share of true cases that were flagged in testing. None if that is unknown for such an image."""
    few_pixels: bool = False
    """Whether the image has fewer pixels than the model takes, so that the model may miss far more."""

    @property
    def never_flagged(self) -> bool:
        """Whether the finding is borderline at most. The bundle gives such a finding a threshold of 1."""
        return self.threshold == 1 and not self.flagged


@dataclass(frozen=True)
class Reference:
    """The UIDs that point to one DICOM object within a study."""

    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str


@dataclass(frozen=True)
class Region:
    """A group of flagged fields of a slide that touch each other."""

    fields: int
    score: float
    corners_mm: Sequence[tuple[float, float]]
    """The corners of the rectangle around them, as X and Y in the slide's coordinate system."""


@dataclass(frozen=True)
class Slide:
    """How much of a whole slide was read, and where its flagged fields are."""

    microns_per_pixel: float
    tissue_fields: int
    read_fields: int
    flagged_fields: int
    flagged_regions: int
    regions: Sequence[Region]
    """The largest few of the flagged regions."""
    placed: bool
    """Whether the slide states its origin. If not, X and Y count across and down from the scan's top left corner."""
    surely_whole: bool = True
    """False if its last parts could be missing."""


@dataclass(frozen=True)
class FrameEvent:
    """A run of flagged frames that are near each other in a recording. Frames count from 1."""

    first_frame: int
    last_frame: int
    peak_frame: int
    flagged_frames: int
    score: float
    seconds: tuple[float, ...] | None
    """The times of the first and the last frame, from the start of the recording."""


@dataclass(frozen=True)
class Track:
    """Where one finding is flagged in a recording."""

    label: str
    flagged_frames: int
    flagged_events: int
    events: Sequence[FrameEvent]
    """The strongest few of the flagged events."""


@dataclass(frozen=True)
class Timeline:
    """How much of a recording was read, and where each finding is flagged."""

    frames: int
    read_frames: int
    skipped: Mapping[str, int]
    """The number of frames that were not read, by cause."""
    damaged_frames: int
    tracks: Sequence[Track]
    """One for each finding, in their order."""


@dataclass(frozen=True)
class HeatMap:
    """Where in an image the model found its reasons for one flagged finding."""

    finding: Finding
    picture: Image
    """A copy of the image to draw on, in grey or in colour."""
    values: NDArray[np.floating] | None
    """A grid over the picture, from 0 to 1. None if the model cannot show its reasons.

    For a slide it has each field's score: -1 if the field was not read, and NaN for glass.
    """
    frame: int | None = None
    flagged: NDArray[np.bool_] | None = None
    """For a slide: which fields are flagged."""
    outlines: Sequence[Sequence[float]] = ()
    """The finding's regions as left, top, right and bottom, in shares of the picture. That may be turned and cut."""


@dataclass(frozen=True)
class ImageResult:
    """What one model says about one image: its findings, or why it was not read."""

    header: RecordableHeader
    status: Status
    reason: str | None = None
    findings: Sequence[Finding] = ()
    """If a slide comes in several instances, one of them has the findings of all."""
    slide: Slide | None = None
    timeline: Timeline | None = None
    maps: Annotated[Sequence[HeatMap], GetPydanticSchema(lambda _, schema_of: schema_of(Any)), Field(exclude=True)] = ()
    """Left out of the result document."""
    mirrored: bool = False
    """The film looks mirrored, so no finding has a side."""

    @property
    def tracks(self) -> list[tuple[Finding, Track]]:
        """Each assessed finding of a recording, with its track."""
        if self.timeline is None:
            return []
        pairs = zip(self.findings, self.timeline.tracks, strict=False)
        return [(finding, track) for finding, track in pairs if finding.flagged is not None]

    @property
    def reference(self) -> Reference:
        """The UIDs of the image."""
        return Reference(*map(self.header.text, ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID")))


@dataclass(frozen=True)
class Stamp:
    """A random identifier and a time of creation. The UIDs and times of a result's objects follow from these.

    A report that is made from a stored one, and says something else, needs a new stamp. Otherwise it reuses UIDs.
    """

    identifier: uuid.UUID = field(default_factory=uuid.uuid4)
    """No object shows it, so nobody can guess a document's hash from a patient's name."""
    created: datetime = field(default_factory=lambda: datetime.now().astimezone())

    def uid(self, *purpose: object) -> str:
        """A UID that is always the same for this stamp and purpose (PS3.5 B.2)."""
        return f"2.25.{uuid.uuid5(self.identifier, ' '.join(map(str, purpose))).int}"


@dataclass(frozen=True)
class Report:
    """One model's result for images of one study and one patient."""

    algorithm: Algorithm
    images: Sequence[ImageResult]
    """In the order of their arrival."""
    replaces: Mapping[ObjectKind, Sequence[Reference]] = field(default_factory=dict)
    """The earlier SRs that each kind of SR names as its predecessors."""
    classifier: Algorithm | None = None
    """The model that scored the images, if `algorithm` is one that writes drafts."""
    draft: str | None = None
    no_draft: str | None = None
    """Why there is no draft, though images were read."""
    pruned: int = 0
    """How many earlier images of the study are no longer stored."""
    pruned_flags: Sequence[str] = ()
    """The labels that were flagged when those were read."""
    stamp: Stamp = field(default_factory=Stamp)

    def __post_init__(self) -> None:
        patients = combinations({image.header.patient for image in self.images}, 2)
        studies = {image.header.study_uid for image in self.images}
        if len(studies) != 1 or not all(may_be_one_patient(*pair) for pair in patients):
            raise ValueError("a report is about exactly one study of one patient")

    @property
    def source(self) -> Header:
        """The header that gives the result its patient and study.

        It is that of the newest image that was read, so that a correction counts.
        """
        read = [image for image in self.images if image.status == "done"]
        return (read or self.images)[-1].header

    @property
    def algorithms(self) -> list[Algorithm]:
        """The models that made the result: one, or a writer of drafts and its classifier."""
        return [self.algorithm, self.classifier] if self.classifier else [self.algorithm]

    @property
    def status(self) -> Status:
        """`done` if any image was read. Otherwise `failed` if any failed, and `declined` if none did."""
        statuses = {image.status for image in self.images}
        if "done" in statuses:
            return "done"
        return "failed" if "failed" in statuses else "declined"

    @property
    def reason(self) -> str | None:
        """Why images were not read or no draft was made, if so."""
        reasons = [self.no_draft, *(image.reason for image in self.images)]
        distinct = dict.fromkeys(reason for reason in reasons if reason)
        return "; ".join(distinct) if distinct else None

    @property
    def findings(self) -> list[Finding]:
        """Each finding with its highest score on any image."""
        by_label = zip(*(image.findings for image in self.images if image.findings), strict=True)
        return [max(findings, key=lambda finding: finding.score) for findings in by_label]

    @property
    def complete(self) -> bool:
        """False if an image failed or was pruned, or if frames or parts of one may be missing."""
        damaged = any(image.timeline and image.timeline.damaged_frames for image in self.images)
        doubtful = any(image.slide and not image.slide.surely_whole for image in self.images)
        failed = any(image.status == "failed" for image in self.images)
        return not (damaged or doubtful or failed or self.pruned)
