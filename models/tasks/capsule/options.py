"""What `wetread train capsule --set` can change."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from models.tasks.binary.options import CommonOptions

MAX_SHOTS = 5


class Options(CommonOptions):
    side: Annotated[int, Field(ge=128)]
    network: Literal["resnet18", "resnet50"] = "resnet18"
    attention: bool = True
    adapters: bool = True
    """If not, every weight is trained."""
    kinds: PositiveInt = 6
    """Into how many kinds of look-alike frames each class is divided."""
    l2: NonNegativeFloat = 0

    @property
    def ways(self) -> int:
        """The kinds in an episode. Each gives enough frames for one to be compared with all the shots."""
        return self.batch // (MAX_SHOTS + 1)

    @model_validator(mode="after")
    def _two_ways(self) -> Self:
        if self.ways < 2:
            raise ValueError(f"an episode needs a batch of {2 * (MAX_SHOTS + 1)} or more")
        return self


_SHIPPED = Options(side=128, epochs=8, learning_rate=2e-3, batch=36, sensitivity=0.95)
_PAPER = {"side": 224, "adapters": False, "kinds": 1, "l2": 1e-5, "batch": 24, "learning_rate": 1e-3, "annealed": False}
PRESETS = {"shipped": _SHIPPED, "paper": _SHIPPED.model_copy(update=_PAPER | {"epochs": 50})}
