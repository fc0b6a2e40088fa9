"""The options that `wetread train chest --set` can change, and their presets."""

from typing import Annotated, Literal, Self

from pydantic import (
    DirectoryPath,
    Field,
    FilePath,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from models.bundle.manifest import Record


class ChestOptions(Record):
    """The options for training the chest classifier. The defaults are the preset `shipped`."""

    network: Literal["two_vits", "one_vit", "resnet50"] = "two_vits"
    side: Annotated[int, Field(ge=128)] = 384
    detail_patch: PositiveInt = 24
    shape_patch: PositiveInt = 128
    adapters: bool = True
    """Whether to train adapters on a frozen backbone. If not, every weight is trained."""
    rank: PositiveInt = 32
    """The rank of the detail branch's adapters."""
    pooling: Literal["attention", "maximum"] = "attention"
    coarse_epochs: NonNegativeInt = 3
    """Epochs at a lower resolution, which come before the others."""
    epochs: PositiveInt = 4
    averaged_epochs: NonNegativeInt = 0
    learning_rate: PositiveFloat = 2e-4
    batch: Annotated[int, Field(ge=4)] = 24
    annealed: bool = True
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.1
    consistency: NonNegativeFloat = 0
    """The weight of the consistency loss between two augmented views of a film. With 0, there is one view."""
    box_weight: NonNegativeFloat = 0.2
    """The weight of the loss that draws a finding's attention into its box."""
    radiographs: DirectoryPath | None = None
    """A folder with images of other anatomy, views and ages, which the suitability head learns to decline."""
    graph_epochs: NonNegativeInt = 30
    """Epochs of stage 2. With 0, there is no label graph."""
    graph_rate: PositiveFloat = 2e-5
    corpus: FilePath | None = None
    """A text file that Word2Vec also learns the labels' vectors from."""

    @model_validator(mode="after")
    def _whole_patches(self) -> Self:
        patches = {"two_vits": (self.detail_patch, self.shape_patch), "one_vit": (self.detail_patch,)}
        if any(self.side % patch for patch in patches.get(self.network, ())):
            raise ValueError(f"a patch size must divide the side, which is {self.side}")
        return self


PRESETS = {
    "shipped": ChestOptions(),
    "paper": ChestOptions(
        adapters=False,
        pooling="maximum",
        drop_path=0,
        coarse_epochs=0,
        epochs=100,
        learning_rate=1e-3,
        batch=64,
        annealed=False,
        graph_epochs=100,
        graph_rate=1e-3,
    ),
}
