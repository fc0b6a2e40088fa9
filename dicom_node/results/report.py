"""What a result says, before it is put into words or codes."""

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
    code: str
    meaning: str
    scheme: str = "SCT"


@dataclass(frozen=True)
class Algorithm:
    name: str
    title: str
    digest: str
    software_version: str
    site: CodedTerm
    performance: str
    caveat: str | None = None
    reads_recordings: bool = False
    """Its results point at key frames."""

    @property
    def task(self) -> str:
        return self.name.partition(".")[0]

    @property
    def device_uid(self) -> str:
        """The same for one bundle everywhere, and new after retraining."""
        return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, self.digest).int}"


@dataclass(frozen=True)
class Finding:
    label: str
    concept: CodedTerm
    score: float
    threshold: float | None
    """None when the bundle does not assess this finding."""
    flagged: bool | None
    """Whether the score is at or over the threshold. None when the finding is not assessed."""
    performance: str
    unvalidated: bool = False
    borderline_threshold: float | None = None
    borderline: bool = False
    """Under the threshold, and at or over a second, sensitive one. It is listed, and raises no flag."""
    regions: Sequence[tuple[int, ...]] = ()
    """Left, top, right and bottom in pixels of the stored image, strongest first."""
    side: str | None = None
    """The patient's left or right."""


@dataclass(frozen=True)
class Reference:
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str


@dataclass(frozen=True)
class Region:
    """Flagged fields that touch."""

    fields: int
    score: float
    corners_mm: Sequence[tuple[float, float]]
    """Of the rectangle around them, as X and Y in the slide's coordinate system."""


@dataclass(frozen=True)
class Slide:
    microns_per_pixel: float
    tissue_fields: int
    read_fields: int
    flagged_fields: int
    flagged_regions: int
    regions: Sequence[Region]
    """The largest few."""
    placed: bool
    """If not, coordinates count across and down from the scan's top left corner."""
    surely_whole: bool = True
    """False if its last parts could be missing."""


@dataclass(frozen=True)
class FrameEvent:
    """Flagged frames that are near each other. Frames count from 1."""

    first_frame: int
    last_frame: int
    peak_frame: int
    flagged_frames: int
    score: float
    seconds: tuple[float, ...] | None
    """Of the first and the last, after the start of the recording."""


@dataclass(frozen=True)
class Track:
    """One finding along a recording."""

    label: str
    flagged_frames: int
    flagged_events: int
    events: Sequence[FrameEvent]
    """The strongest few."""


@dataclass(frozen=True)
class Timeline:
    frames: int
    read_frames: int
    skipped: Mapping[str, int]
    """How many frames for each cause."""
    damaged_frames: int
    tracks: Sequence[Track]
    """One for each finding, in their order."""


@dataclass(frozen=True)
class HeatMap:
    finding: Finding
    picture: Image
    values: NDArray[np.floating]
    """A grid over the picture, from 0 to 1. Of a slide, each field's score: -1 if it was not read, NaN for glass."""
    frame: int | None = None
    flagged: NDArray[np.bool_] | None = None
    """Of a slide: which fields are flagged."""


@dataclass(frozen=True)
class ImageResult:
    header: RecordableHeader
    status: Status
    reason: str | None = None
    findings: Sequence[Finding] = ()
    """Of a slide that comes in parts, one part has the findings of all."""
    slide: Slide | None = None
    timeline: Timeline | None = None
    maps: Annotated[Sequence[HeatMap], GetPydanticSchema(lambda _, schema_of: schema_of(Any)), Field(exclude=True)] = ()
    """Left out of the result document."""
    mirrored: bool = False
    """The film looks mirrored, so no finding has a side."""

    @property
    def tracks(self) -> list[tuple[Finding, Track]]:
        """Of the findings that are assessed."""
        pairs = zip(self.findings, self.timeline.tracks if self.timeline else (), strict=False)
        return [(finding, track) for finding, track in pairs if finding.flagged is not None]

    @property
    def reference(self) -> Reference:
        return Reference(*map(self.header.text, ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID")))


@dataclass(frozen=True)
class Stamp:
    """A random identifier and a time of creation. The UIDs and times of a result's objects follow from these."""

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
    classifier: Algorithm | None = None
    """Set where `algorithm` writes drafts. The images' results are then this one's."""
    draft: str | None = None
    no_draft: str | None = None
    """Why there is none, though images were read."""
    pruned: int = 0
    """How many earlier images of the study are no longer at hand."""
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
        """What the result takes its patient and study from: the newest image that was read, so a correction counts."""
        read = [image for image in self.images if image.status == "done"]
        return (read or self.images)[-1].header

    @property
    def algorithms(self) -> list[Algorithm]:
        return [self.algorithm, *filter(None, [self.classifier])]

    @property
    def status(self) -> Status:
        statuses = {image.status for image in self.images}
        return "done" if "done" in statuses else "failed" if "failed" in statuses else "declined"

    @property
    def reason(self) -> str | None:
        """Why images were not read or no draft was made, if so."""
        return "; ".join(dict.fromkeys(filter(None, [self.no_draft, *(image.reason for image in self.images)]))) or None

    @property
    def findings(self) -> list[Finding]:
        """Each finding with its highest score on any image."""
        by_label = zip(*(image.findings for image in self.images if image.findings), strict=True)
        return [max(findings, key=lambda finding: finding.score) for findings in by_label]

    @property
    def complete(self) -> bool:
        damaged = any(image.timeline and image.timeline.damaged_frames for image in self.images)
        doubtful = any(image.slide and not image.slide.surely_whole for image in self.images)
        return not (damaged or doubtful or self.pruned) and all(image.status != "failed" for image in self.images)
