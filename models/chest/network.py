"""Two vision transformers, one for detail and one for shape, fused into one feature. An ablation has one branch."""

from pathlib import Path

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from models.manifest import Record
from models.residual import Residual, ResidualSizes
from models.suitability import layout
from models.transformer import Sizes, Transformer

GRID = 4
"""The check of the pixels looks at this many cells each way."""


class Architecture(Record):
    detail: Sizes | ResidualSizes
    shape: Sizes | None
    branch_width: PositiveInt = 256
    feature_width: PositiveInt = 256


class ChestNetwork(nn.Module):
    def __init__(self, backbone: str, weights: Path, side: int, sizes: Architecture, outputs: int) -> None:
        super().__init__()
        self.detail = (
            Residual(backbone, weights, 1, sizes.detail, sizes.branch_width)
            if isinstance(sizes.detail, ResidualSizes)
            else Transformer(backbone, weights, 1, side, sizes.detail, sizes.branch_width)
        )
        self.shape = sizes.shape and Transformer(backbone, weights, 1, side, sizes.shape, sizes.branch_width)
        self.fusion = nn.Conv1d(2 if self.shape else 1, sizes.feature_width, kernel_size=sizes.branch_width)
        self.head = nn.Linear(sizes.feature_width, outputs)

    def features(self, films: Tensor, detail_side: int | None = None) -> tuple[Tensor, Tensor]:
        """The branches' outputs as channels, and the layout. A smaller `detail_side` means fewer tokens."""
        fine = films if detail_side is None else functional.interpolate(films, detail_side, mode="area")
        detail, feature_map = self.detail(fine)
        branches = [detail, self.shape.outputs(films)] if self.shape else [detail]
        return torch.stack(branches, dim=1), layout(feature_map, GRID)

    def layouts(self, films: Tensor) -> Tensor:
        return layout(self.detail.feature_map(films), GRID)

    def classify(self, branches: Tensor) -> Tensor:
        logits: Tensor = self.head(self.fusion(branches).squeeze(2))
        return logits

    def forward(self, films: Tensor, detail_side: int | None = None) -> Tensor:
        return self.classify(self.features(films, detail_side)[0])
