"""What `wetread train chest-report --set` can change."""

from typing import Annotated, Literal, Self

from pydantic import DirectoryPath, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from models.bundle.draft_manifest import WriterSizes


class Options(WriterSizes):
    visual: Literal["classifier", "resnet18", "resnet50", "resnet101"]
    classifier: DirectoryPath | None = None
    """The chest bundle whose detail branch is copied, in place of the shipped one."""
    epochs: PositiveInt
    learning_rate: PositiveFloat
    batch: Annotated[int, Field(ge=2)] = 32
    annealed: bool
    balanced: bool
    """A study weighs more for a rare finding."""
    mu: NonNegativeFloat = 0.2
    sa: bool = True
    mff: bool = True
    kfea: bool = True

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("the width must be a multiple of twice the heads")
        return self


PRESETS = {
    "shipped": Options(
        visual="classifier", width=128, heads=4, layers=2, epochs=8, learning_rate=1e-3, annealed=True, balanced=True
    ),
    "paper": Options(
        visual="resnet101", width=512, heads=8, layers=3, epochs=30, learning_rate=5e-5, annealed=False, balanced=False
    ),
}
