"""Two vision transformers, one for detail and one for shape, fused into one feature."""

from pathlib import Path

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from models.manifest import Record
from models.suitability import layout
from models.transformer import Sizes, Transformer

GRID = 4
"""The check of the pixels looks at this many cells each way."""


class Architecture(Record):
    detail: Sizes = Sizes(patch=24, adapted_blocks=9, rank=16)
    shape: Sizes = Sizes(patch=128, adapted_blocks=4, rank=8)
    branch_width: PositiveInt = 256
    feature_width: PositiveInt = 256


class ChestNetwork(nn.Module):
    def __init__(self, backbone: str, weights: Path, side: int, sizes: Architecture, outputs: int) -> None:
        super().__init__()
        self.detail = Transformer(backbone, weights, 1, side, sizes.detail, sizes.branch_width)
        self.shape = Transformer(backbone, weights, 1, side, sizes.shape, sizes.branch_width)
        self.fusion = nn.Conv1d(2, sizes.feature_width, kernel_size=sizes.branch_width)
        self.head = nn.Linear(sizes.feature_width, outputs)

    def features(self, films: Tensor, detail_side: int | None = None) -> tuple[Tensor, Tensor]:
        """The branches' outputs as two channels, and the layout. A smaller `detail_side` means fewer tokens."""
        fine = films if detail_side is None else functional.interpolate(films, detail_side, mode="area")
        (detail, midway), (shape, _) = self.detail(fine), self.shape(films)
        return torch.stack([detail, shape], dim=1), layout(midway, GRID)

    def classify(self, branches: Tensor) -> Tensor:
        logits: Tensor = self.head(self.fusion(branches).squeeze(2))
        return logits

    def forward(self, films: Tensor, detail_side: int | None = None) -> Tensor:
        return self.classify(self.features(films, detail_side)[0])
