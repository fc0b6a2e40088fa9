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
    """A SNOMED CT concept."""

    code: str
    meaning: str


class Label(Concept):
    name: str
    threshold: float | None
    """None: not assessed, because validation could not support a threshold."""


class Preprocessing(Record):
    method: Literal["square-bicubic-standardised"]
    side: int


class Suitability(Record):
    """What an image has to be like to be scored."""

    subject: str
    excluded_views: tuple[str, ...]
    minimum_age: int
    minimum_side: int
    maximum_aspect: float
    maximum_distance: float


class Estimate(Record):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class LabelFigures(Record):
    positives: int
    auc: Estimate | None
    sensitivity: float | None
    specificity: float | None


class Figures(Record):
    """What was measured on one split of one data set."""

    data: str
    split: str
    images: int
    declined: int
    """How many the check of the pixels would turn away. The other figures include them."""
    mean_auc: Estimate
    flags_without_finding: float | None
    """The mean number of flags on an image that has no finding."""
    labels: dict[str, LabelFigures]


class Training(Record):
    data: dict[str, int]
    """The number of training images from each source."""
    credit: str
    recipe: dict[str, JsonValue]


class Manifest(Record):
    format: Literal[1]
    task: Annotated[str, Field(pattern=WORD)]
    tag: Annotated[str, Field(pattern=WORD)]
    title: str
    site: Concept
    backbone: Backbone
    architecture: dict[str, JsonValue]
    weights_sha256: Sha256
    preprocessing: Preprocessing
    labels: tuple[Label, ...]
    suitability: Suitability
    known_answer: tuple[float, ...]
    """The logits for a test pattern. A machine that computes others serves nothing."""
    training: Training
    figures: Annotated[tuple[Figures, ...], Field(min_length=1)]
    """The first is the one that results quote."""

    @property
    def name(self) -> str:
        return f"{self.task}.{self.tag}"
