"""What `wetread train capsule --set` can change."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from models.tasks.binary.options import BinaryOptions

MAX_SHOTS = 5
"""The most examples of a class, in an episode and in enrolment."""


class CapsuleOptions(BinaryOptions):
    """The training options of `capsule`."""

    side: Annotated[int, Field(ge=128)]
    network: Literal["resnet18", "resnet50"] = "resnet18"
    attention: bool = True
    """Every residual block has CBAM."""
    adapters: bool = True
    """If not, every weight is trained."""
    pooled: bool = True
    """A class is one mean vector, and the relation module corrects the cosine to it. If not, it is the paper's."""
    kinds: PositiveInt = 6
    """Into how many kinds of look-alike frames each class is divided."""
    other_classes: str | None = None
    """Folders of labelled images of any kind, between commas. Their classes give a second episode to each step."""
    held_out: str | None = None
    """Some of those classes, between commas. They are not trained on, and decide how `enroll` compares frames."""
    l2: NonNegativeFloat = 0
    """The penalty on the relation module's weights."""

    @property
    def ways(self) -> int:
        """The number of classes in an episode. Each gives enough frames for one to be compared with all the shots."""
        return self.batch // (MAX_SHOTS + 1)

    @model_validator(mode="after")
    def _two_ways(self) -> Self:
        if self.ways < 2:
            raise ValueError(f"an episode needs a batch of {2 * (MAX_SHOTS + 1)} or more")
        return self


_SHIPPED = CapsuleOptions(side=128, epochs=8, learning_rate=2e-3, batch=36, sensitivity=0.95, listed_sensitivity=0.98)
_PAPER = {
    "side": 224,
    "epochs": 50,
    "learning_rate": 1e-3,
    "batch": 24,
    "annealed": False,
    "adapters": False,
    "pooled": False,
    "kinds": 1,
    "l2": 1e-5,
}
PRESETS = {"shipped": _SHIPPED, "paper": _SHIPPED.model_copy(update=_PAPER)}
