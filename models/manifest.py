"""What a bundle says about itself. Reading it needs no torch."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
WORD = r"^[a-z0-9][a-z0-9_-]{0,23}$"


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


class Preprocessing(Record):
    method: Literal["square-bicubic-standardised", "square-bicubic-imagenet"]
    """Each channel by its own mean and spread, so that no window or tint moves a score; or by fixed ones."""
    side: int
    colour: bool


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


class Estimate(Record):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class LabelFigures(Record):
    """Each is None where the images, or the lack of a threshold, leave it undefined."""

    positives: int
    auc: Estimate | None
    average_precision: Estimate | None
    sensitivity: Estimate | None
    specificity: Estimate | None
    f1: Estimate | None
    accuracy: Estimate | None


class Figures(Record):
    """What was measured on one split of one data set."""

    data: str
    split: str
    images: int
    declined: int
    """How many the check of the pixels would turn away. The other figures include them."""
    with_finding: int
    declined_with_finding: int
    mean_auc: Estimate
    flags_without_finding: float | None
    """The mean number of flags on an image that has no finding."""
    labels: dict[str, LabelFigures]


class Training(Record):
    data: dict[str, int]
    """The number of training images from each source."""
    credit: str
    caveat: str | None = None
    """What these data could not teach. Every result says it."""
    recipe: dict[str, JsonValue]


class Thresholds(Record):
    """Where the labels' thresholds came from."""

    data: str
    images: int
    sensitivity: float | None
    """What they were chosen for. None: for a budget of false flags."""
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


class Manifest(Design):
    weights_sha256: Sha256
    known_answer: tuple[float, ...]
    """The logits for a test pattern. A machine that computes others serves nothing."""
    thresholds: Thresholds
    figures: Annotated[tuple[Figures, ...], Field(min_length=1)]
    """The first is the one that results quote."""
