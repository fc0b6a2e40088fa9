"""What a bundle says about itself. Reading it needs no torch."""

from typing import Annotated, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from models.bundle import registry

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
WORD = r"^[a-z0-9][a-z0-9_-]{0,23}$"
STEP = 1e-4
"""Scores are given to four decimals."""
NEVER = 1.0
"""The threshold of a finding that is only ever borderline. Its scores stay under that."""

Share = Annotated[float, Field(ge=0, le=1)]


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
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Backbone(Record):
    name: str
    """As timm knows it."""
    sha256: Sha256


class Concept(Record):
    code: str
    scheme: Literal["SCT", "99WETREAD"] = "SCT"
    """SNOMED CT, or our own scheme for what no one of its concepts says."""
    meaning: str


class Label(Concept):
    name: str
    threshold: float | None = None
    """None: not assessed, because validation could not support a threshold."""
    unvalidated: bool = False
    """Enrolled from a few examples. Nothing is known of how well it is found, and its threshold is a guess."""
    borderline_threshold: float | None = None
    """A lower, sensitive threshold. A score between the two is listed, and raises no flag."""
    placed: bool = False
    """Its regions were measured as good enough to give."""
    sided: bool = False
    """Its side was measured as good enough to name."""

    @property
    def borderline_only(self) -> bool:
        return self.threshold == NEVER and self.borderline_threshold is not None

    def rounded(self, score: float) -> float:
        return min(round(score, 4), NEVER - STEP if self.borderline_only else 1)

    def flags(self, score: float) -> bool:
        return reaches(score, self.threshold)

    def lists(self, score: float) -> bool:
        """Whether the score is flagged or borderline."""
        return self.flags(score) or reaches(score, self.borderline_threshold)


class Preprocessing(Record):
    """How a stored image becomes the network's input. A replay needs the method that a result recorded."""

    method: Literal["square-bicubic-standardised", "square-bicubic-imagenet", "upright-trimmed-standardised"]
    """Each channel by its own mean and spread, so that no window or tint moves a score; or by fixed ones."""
    side: int
    colour: bool

    @property
    def restores(self) -> bool:
        """Whether a film is first put upright, cut to its borders, and freed of hints that would ruin it."""
        return self.method == "upright-trimmed-standardised"


class Scale(Record):
    """How much tissue one input shows."""

    field_microns: float
    assumed: bool
    """True if the training images did not record it."""


class Suitability(Record):
    """What an image has to be like to be scored."""

    subject: str
    excluded_views: tuple[str, ...] = ()
    minimum_age: int = 0
    minimum_side: int
    maximum_aspect: float
    maximum_distance: float = 0
    unsuitable: tuple[str, ...] = ()
    """The kinds of image that a trained head declines, in the words of a refusal. With none, there is no such head."""


class Estimate(Record):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class PlaceFigures(Record):
    """Places against readers' boxes, as counts of films."""

    films: int
    in_box: int
    """The centre of the first region was in a box."""
    sides: int
    """A side was named."""
    right_sides: int


class FilmFigures(Record):
    """Shares of whole films, as they are served: a declined one has no flag. Listed is flagged or borderline."""

    normal_flagged: Estimate | None
    abnormal_flagged: Estimate | None
    flags_right: Estimate | None
    normal_listed: Estimate | None
    abnormal_listed: Estimate | None


class LabelFigures(Record):
    """Each is None where the images, or the lack of a threshold, leave it undefined."""

    positives: int
    auc: Estimate | None
    average_precision: Estimate | None
    sensitivity: Estimate | None
    specificity: Estimate | None
    f1: Estimate | None
    accuracy: Estimate | None
    flags: int = 0
    """On the images that are read."""
    right_flags: int = 0
    places: PlaceFigures | None = None
    """Of the right flags that have a box."""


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


class Training(Record):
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
    """What they were chosen for. None: for the whole film."""
    aims: Aims | None = None
    calibrated_from: Sha256 | None = None
    """The digest of the bundle whose thresholds these replace."""


class Identity(Record):
    """What every bundle says, whether it scores or writes."""

    format: Literal[1] = 1
    task: Annotated[str, Field(pattern=WORD)]
    tag: Annotated[str, Field(pattern=WORD)]
    title: str
    site: Concept
    backbone: Backbone
    architecture: dict[str, JsonValue]
    preprocessing: Preprocessing
    training: Training

    @property
    def name(self) -> str:
        return f"{self.task}.{self.tag}"


class Design(Identity):
    """The part of a classifier's manifest that is known before anything is measured."""

    scale: Scale | None = None
    """Set for a model that reads tissue, and so whole slides."""
    labels: tuple[Label, ...]
    suitability: Suitability

    @property
    def reads(self) -> Literal["images", "tiles", "frames"]:
        """How the model reads: single images, also the tiles of whole slides, or also the frames of recordings."""
        if self.scale:
            return "tiles"
        return "frames" if registry.task(self.task).recordings else "images"


class Manifest(Design):
    weights_sha256: Sha256
    known_answer: tuple[float, ...]
    """The logits for a test pattern. A machine that computes others serves nothing."""
    thresholds: Thresholds
    figures: Annotated[tuple[Figures, ...], Field(min_length=1)]
    """The first is the one that results quote."""
