"""The manifest of a bundle: what the model is, how it reads, and what was measured. Reading it needs no torch."""

import hashlib
import math
from typing import Annotated, Any, ClassVar, Literal, Self, overload

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveInt, model_validator

from models.bundle import registry

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Share = Annotated[float, Field(ge=0, le=1)]
WORD = r"^[a-z0-9][a-z0-9_-]{0,23}$"
"""The form of a task's name and of a tag."""
STEP = 1e-4
"""The smallest difference between two scores, which are given to four decimals."""
NEVER = 1.0
"""The threshold of a finding that is only ever borderline. Its scores are kept under this."""

_IMPLIED_BY_RELEASE_0_1_0 = {"colon": {"reads": "tiles"}, "capsule": {"reads": "frames"}}
"""What the manifests of that release leave out, by task. A stored manifest is never rewritten: it has a digest."""


@overload
def reaches(score: float, threshold: float | None) -> bool: ...
@overload
def reaches(score: NDArray[Any], threshold: float | NDArray[Any] | None) -> NDArray[np.bool_]: ...
def reaches(score: Any, threshold: Any) -> Any:
    """Whether a score, or each of an array of scores, is at or over a threshold. Nothing reaches a missing one.

    Every flag is decided here, so that training, serving, replay and the audit record cannot disagree.
    """
    return score >= (float("inf") if threshold is None else threshold)


class Record(BaseModel):
    """The base of every part of a manifest: immutable, with no unknown key and no infinite number."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Backbone(Record):
    """The frozen pretrained network that a bundle's own weights are added to."""

    name: str
    """Its name in timm, or `ARCHITECTURE@SOURCE` for one from another repository or from a folder."""
    sha256: Sha256


NO_BACKBONE = Backbone(name="none", sha256=hashlib.sha256(b"").hexdigest())
"""The backbone of a bundle that holds all its weights itself. It is an empty file, and needs no download."""


class Concept(Record):
    """A coded concept (DICOM PS3.3 section 8), such as a finding or a part of the body."""

    code: str
    scheme: Literal["SCT", "99WETREAD"] = "SCT"
    """SNOMED CT, or our private scheme where SNOMED CT has no single concept that fits."""
    meaning: str


class Label(Concept):
    """A finding that the model scores, with its thresholds."""

    name: str
    threshold: float | None = None
    """A score that reaches this is flagged. None: not assessed, because validation could not support a threshold."""
    unvalidated: bool = False
    """It was enrolled from a few examples. Nothing is known of how well it is found, and its threshold is a guess."""
    borderline_threshold: float | None = None
    """A lower, sensitive threshold. A score between the two is listed, and raises no flag."""
    placed: bool = False
    """Its regions were measured as good enough to give."""
    sided: bool = False
    """Its side was measured as good enough to name."""

    @property
    def borderline_only(self) -> bool:
        """Whether the finding can be borderline but never flagged."""
        return self.threshold == NEVER and self.borderline_threshold is not None

    def rounded(self, score: float) -> float:
        """The score as it is reported: to four decimals, and under a threshold that must never be reached."""
        highest = NEVER - STEP if self.borderline_only else 1
        return min(round(score, 4), highest)

    def flags(self, score: float) -> bool:
        """Whether the score is flagged."""
        return reaches(score, self.threshold)

    def lists(self, score: float) -> bool:
        """Whether the score is flagged or borderline."""
        return self.flags(score) or reaches(score, self.borderline_threshold)


class NetworkInput(Record):
    """What an imported network takes: the `[input]` table of its card. The picture runs from 0 to 1 before `mean`."""

    size: tuple[Annotated[int, Field(ge=8, le=4096)], Annotated[int, Field(ge=8, le=4096)]]
    """Height and width."""
    channels: Literal[1, 3]
    fit: Literal["stretch", "crop", "pad"] = "stretch"
    """How a picture of another shape is fitted: stretched, cut to its middle, or centred on black."""
    resize: Literal["bilinear", "bicubic", "area", "gaussian"] = "bilinear"
    antialias: bool = True
    transpose: bool = False
    """The network takes the picture with its rows and columns swapped, as MONAI loads one."""
    order: Literal["rgb", "bgr"] = "rgb"
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    """Like `mean`, one value for all channels, or one for each in the network's order."""


class Preprocessing(Record):
    """How a stored image becomes the network's input. A replay needs the method that a result recorded."""

    method: Literal[
        "square-bicubic-standardised", "square-bicubic-imagenet", "upright-trimmed-standardised", "card", "upright-card"
    ]
    """`standardised` scales each channel by its own mean and spread, so that no window or tint moves a score.

    `imagenet` uses fixed ones, and so keeps the colours. `card` does what `card` says, for an imported network.
    """
    side: int
    """The side of the network's input. If that is not square, the shorter one."""
    colour: bool
    card: NetworkInput | None = Field(default=None, exclude_if=lambda card: card is None)
    grey_too: bool = Field(default=False, exclude_if=lambda grey_too: not grey_too)
    """It reads grey images as well as colour. A network of three channels may have been trained on either."""

    @property
    def restores(self) -> bool:
        """Whether a film is first put upright, cut to its shutters, and freed of hints that would ruin it."""
        return self.method in ("upright-trimmed-standardised", "upright-card")


class Scale(Record):
    """How much tissue one input shows."""

    field_microns: float
    assumed: bool
    """True if the training images did not record it."""
    source_microns: dict[str, float] = Field(default={}, exclude_if=lambda widths: not widths)
    """The width of the images of each training source whose images are not one field wide."""


class _Extent(Record):
    """How many fields or frames must reach a threshold together before the whole slide or recording does."""

    extent: PositiveInt
    share: Annotated[float, Field(gt=0, le=1)] = 0.125
    """This share of all that were read is enough too. A small study has few chances of a false flag."""

    def needed(self, read: int) -> int:
        """The number that a study needs, if so many of its fields or frames were read."""
        return min(self.extent, math.ceil(self.share * read))


class ConnectedArea(_Extent):
    """The rule for slides: `extent` fields that are joined by their sides."""

    applies_to: ClassVar[str] = "tiles"
    method: Literal["connected-area"] = "connected-area"


class SustainedEvent(_Extent):
    """The rule for recordings: `extent` of any `window` frames that are read one after another."""

    applies_to: ClassVar[str] = "frames"
    method: Literal["sustained-event"] = "sustained-event"
    window: PositiveInt = 6


class _Mean(_Extent):
    """A rule that averages the log odds of `extent` neighbouring fields or frames. Only calibration makes one.

    A study that needs fewer than `extent`, and any other finding, go by `counted`.
    """

    finding: str
    """The name of the finding that it was calibrated for, which is the bundle's first."""
    levels: tuple[Share, Share]
    """The means, as scores, at which a study is borderline and at which it is flagged."""

    def rescaled(self, means: Any, label: Label) -> Any:
        """Means as the scores of a study. The rule's two levels fall on the finding's two thresholds."""
        (lower, upper), points = self.levels, {0.0: 0.0, 1.0: 1.0}
        for level, threshold in ((lower, label.borderline_threshold), (upper, label.threshold)):
            if threshold is not None:
                points[level] = threshold
        return np.interp(means, *np.transpose(sorted(points.items()))).round(4)


class ConnectedMean(_Mean):
    """The calibrated rule for slides: the mean of `extent` fields that are joined by their sides."""

    applies_to: ClassVar[str] = "tiles"
    method: Literal["connected-mean"] = "connected-mean"
    extent: Annotated[int, Field(ge=1, le=5)]
    declines: bool = False
    """The model could not tell composed slides with disease from those without, so it reads no whole slide."""

    @property
    def counted(self) -> ConnectedArea:
        """The like rule that needs no calibration."""
        return ConnectedArea(extent=self.extent, share=self.share)


class SustainedMean(_Mean):
    """The calibrated rule for recordings: the mean of `extent` frames that are read one after another."""

    applies_to: ClassVar[str] = "frames"
    method: Literal["sustained-mean"] = "sustained-mean"

    @property
    def counted(self) -> SustainedEvent:
        """The like rule that needs no calibration."""
        return SustainedEvent(extent=max(self.extent - 1, 1), window=self.extent, share=self.share)


StudyRule = ConnectedArea | SustainedEvent | ConnectedMean | SustainedMean


class Suitability(Record):
    """The limits of the suitability check: what an image has to be like to be scored."""

    subject: str
    """What the model reads, in the words of a refusal."""
    excluded_views: tuple[str, ...] = ()
    minimum_age: int = 0
    minimum_side: int
    maximum_aspect: float
    maximum_distance: float = 0
    unsuitable: tuple[str, ...] = ()
    """The kinds of image that a trained head declines, in the words of a refusal. With none, there is no such head."""


class Estimate(Record):
    """A figure with its 95% interval. It has no interval if it rests on too few patients."""

    value: float
    low: float | None
    high: float | None

    @property
    def interval(self) -> str:
        """The interval in words."""
        return "no interval" if self.low is None else f"{self.low:.3f} to {self.high:.3f}"

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.interval})"


class PlaceFigures(Record):
    """How well a finding's places agree with the boxes that readers drew, as counts of films."""

    films: int
    in_box: int
    """The centre of the first region was in a box."""
    sides: int
    """A side was named."""
    right_sides: int


class FilmFigures(Record):
    """Shares of whole images, as they are served: a declined one has no flag. Listed means flagged or borderline."""

    normal_flagged: Estimate | None
    abnormal_flagged: Estimate | None
    flags_right: Estimate | None
    normal_listed: Estimate | None
    abnormal_listed: Estimate | None


class LabelFigures(Record):
    """What was measured for one finding. A figure is None if the images, or a missing threshold, leave it undefined."""

    positives: int
    auc: Estimate | None
    average_precision: Estimate | None
    sensitivity: Estimate | None
    specificity: Estimate | None
    f1: Estimate | None
    accuracy: Estimate | None
    flags: int = 0
    """The number of flags on the images that pass the suitability check."""
    right_flags: int = 0
    places: PlaceFigures | None = None
    """Measured on the right flags that have a box."""


class Figures(Record):
    """What was measured on one split of one data set."""

    data: str
    split: str
    images: int
    declined: int
    """How many the suitability check would turn away. The other figures include them."""
    with_finding: int
    declined_with_finding: int
    mean_auc: Estimate
    flags_without_finding: float | None
    """The mean number of flags on an image that has no finding."""
    labels: dict[str, LabelFigures]
    films: FilmFigures | None = None
    sampling: Literal["weighted", "unknown"] | None = Field(default=None, exclude_if=lambda value: value is None)
    """Of readers' verdicts: whether the figures allow for how the studies were chosen. None for a data set."""


class Training(Record):
    """What a bundle was trained on, and with which options."""

    data: dict[str, int]
    """The number of training images from each source."""
    credit: str
    caveat: str | None = None
    """What these data could not teach. Every result says it."""
    recipe: dict[str, JsonValue]


class Aims(Record):
    """What the two levels of a model with many findings are chosen for, on the validation films."""

    normal_flagged: Share = 0.17
    """At most this share of the normal films gets any flag."""
    normal_listed: Share = 0.42
    """At most this share of the normal films has any finding that is flagged or borderline."""
    flags_right: Share = 0.3
    """At least this share of each finding's flags is right. One that cannot reach it is only ever borderline."""


class Thresholds(Record):
    """Where the labels' thresholds came from."""

    data: str
    images: int
    sensitivity: float | None
    """The share of each finding's cases that is flagged. None if the thresholds were chosen for `aims`."""
    listed_sensitivity: float | None = None
    """The share that is flagged or borderline. None if there is no such aim."""
    aims: Aims | None = None
    calibrated_from: Sha256 | None = None
    """The digest of the bundle whose thresholds these replace."""


class Identity(Record):
    """What every bundle says, whether it scores images or writes text."""

    format: Literal[1, 2] = 1
    """Imported bundles have format 2."""
    task: Annotated[str, Field(pattern=WORD)]
    tag: Annotated[str, Field(pattern=WORD)]
    title: str
    site: Concept
    """The part of the body."""
    backbone: Backbone
    architecture: dict[str, JsonValue]
    preprocessing: Preprocessing
    training: Training

    @property
    def name(self) -> str:
        """The bundle's name, such as `chest.nih`."""
        return f"{self.task}.{self.tag}"


class Design(Identity):
    """The part of a classifier's manifest that is known before anything is measured."""

    reads: Literal["images", "tiles", "frames"] = "images"
    """How the model reads: single images, also the tiles of whole slides, or also the frames of recordings."""
    scale: Scale | None = None
    """Set for a model that reads tiles."""
    study_rule: Annotated[StudyRule, Field(discriminator="method")] | None = None
    """How a slide or a recording gets its score. With no rule, it has the score of its highest field or frame."""
    labels: tuple[Label, ...]
    suitability: Suitability

    @property
    def logit_error(self) -> float:
        """That of its task. What such an error could move too far, or across a threshold, is read again in float32."""
        return registry.task(self.task).logit_error

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.reads == "tiles") != (self.scale is not None):
            raise ValueError("a model has a scale if it reads tiles, and only then")
        if self.study_rule and self.study_rule.applies_to != self.reads:
            raise ValueError(f"its study rule is for a model that reads {self.study_rule.applies_to}")
        return self


class Imported(Record):
    """A network that a site brought, and how its outputs become scores."""

    timm: str | None
    """Its architecture. None for an ONNX network."""
    output: str | None
    """The name of the ONNX output that holds the scores."""
    activation: Literal["sigmoid", "softmax", "none"]
    outputs: tuple[str, ...]
    """The names of all its outputs, in order. Those that are reported are the manifest's labels."""
    source_sha256: Sha256
    """The digest of the file that was imported."""
    like: "Manifest | None"
    """The model that makes the suitability check. The bundle holds its weights, so no upgrade changes the check."""


class Manifest(Design):
    """The whole manifest of a classifier."""

    imported: Imported | None = Field(default=None, exclude_if=lambda imported: imported is None)
    weights_sha256: Sha256
    known_answer: tuple[float, ...]
    """The logits for a test pattern. A machine that computes others serves nothing."""
    thresholds: Thresholds
    figures: tuple[Figures, ...]
    """The first is the one that results quote. An imported bundle has none until it is calibrated."""

    @property
    def checks_suitability(self) -> bool:
        """Whether the pixels are checked for being what the model reads. Not so for a card with no `like`."""
        return self.imported is None or self.imported.like is not None

    @model_validator(mode="after")
    def _is_measured(self) -> Self:
        if not (self.figures or self.imported):
            raise ValueError("a trained bundle must have figures")
        return self

    @model_validator(mode="before")
    @classmethod
    def _complete_older_manifest(cls, stated: Any) -> Any:
        if isinstance(stated, dict) and "reads" not in stated:
            return _IMPLIED_BY_RELEASE_0_1_0.get(str(stated.get("task")), {}) | stated
        return stated
