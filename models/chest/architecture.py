"""The sizes of the chest network, as a manifest records them."""

from pydantic import BaseModel, ConfigDict, PositiveInt


class Branch(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    patch: PositiveInt
    adapted_blocks: PositiveInt
    rank: PositiveInt


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    detail: Branch = Branch(patch=24, adapted_blocks=9, rank=16)
    shape: Branch = Branch(patch=128, adapted_blocks=4, rank=8)
    branch_width: PositiveInt = 256
    feature_width: PositiveInt = 256
