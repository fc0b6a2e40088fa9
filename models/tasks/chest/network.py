"""Two vision transformers, one for detail and one for shape, fused into one feature. An ablation has one branch."""

from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.manifest import Record
from models.inference.suitability import layout
from models.nn.resnet import Residual, ResidualSizes
from models.nn.vit import Sizes, Transformer

GRID = 4
"""The suitability check looks at this many cells each way."""


class Architecture(Record):
    detail: Sizes | ResidualSizes
    shape: Sizes | None
    branch_width: PositiveInt = 256
    feature_width: PositiveInt = 256


class Seen(NamedTuple):
    """What the branches make of a batch of films."""

    branches: Tensor
    """Films x branches x width. With attention pooling there is one such for each node: films x nodes x the rest."""
    layouts: Tensor
    attention: Tensor | None
    """Films x nodes x rows x columns."""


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

    def features(self, films: Tensor, detail_side: int | None = None) -> Seen:
        """A smaller `detail_side` means fewer tokens."""
        fine = films if detail_side is None else functional.interpolate(films, detail_side, mode="area")
        detail, feature_map, attention = self.detail.attend(fine)
        branches = [detail]
        if self.shape:
            shape = self.shape.outputs(films)
            branches.append(shape if attention is None else shape[:, None].expand_as(detail))
        return Seen(torch.stack(branches, dim=-2), layout(feature_map, GRID), attention)

    def layouts(self, films: Tensor) -> Tensor:
        return layout(self.detail.feature_map(films), GRID)

    def classify(self, branches: Tensor, rows: Tensor | None = None) -> Tensor:
        """The logits. `rows` stands in for the head's weights while the label graph trains."""
        rows = self.head.weight if rows is None else rows
        fused = self.fusion(branches.flatten(0, -3)).view(*branches.shape[:-2], -1)
        if fused.ndim == 2:
            return functional.linear(fused, rows, self.head.bias)
        return torch.sum(fused * rows, dim=2) + self.head.bias

    def forward(self, films: Tensor, detail_side: int | None = None) -> Tensor:
        return self.classify(self.features(films, detail_side).branches)
