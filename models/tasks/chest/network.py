"""The chest network: two vision transformers, one for detail and one for shape, fused into one feature.

For ablations it can have the detail branch alone, as a transformer or a ResNet.
"""

from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.manifest import Record
from models.inference.suitability import layout
from models.nn.branch import Branch
from models.nn.resnet import Residual, ResidualSizes
from models.nn.vit import Sizes, Transformer

GRID = 4
"""The suitability check divides a film into this many cells each way."""


class ChestArchitecture(Record):
    """The sizes of the chest network, as a manifest stores them."""

    detail: Sizes | ResidualSizes
    shape: Sizes | None
    branch_width: PositiveInt = 256
    feature_width: PositiveInt = 256


class BranchOutputs(NamedTuple):
    """What the branches return for a batch of films."""

    branches: Tensor
    """The features: films x branches x width, or films x nodes x branches x width with attention pooling."""
    layouts: Tensor
    """The input of the suitability check: films x cells x width."""
    attention: Tensor | None
    """Films x nodes x rows x columns. None without attention pooling."""


class ChestNetwork(nn.Module):
    """The branches, the layer that fuses their features, and a linear head with one row for each node."""

    def __init__(self, backbone: str, weights: Path, side: int, sizes: ChestArchitecture, outputs: int) -> None:
        super().__init__()
        self.detail: Branch
        if isinstance(sizes.detail, ResidualSizes):
            self.detail = Residual(backbone, weights, 1, sizes.detail, sizes.branch_width)
        else:
            self.detail = Transformer(backbone, weights, 1, side, sizes.detail, sizes.branch_width)
        self.shape: Transformer | None = None
        if sizes.shape:
            self.shape = Transformer(backbone, weights, 1, side, sizes.shape, sizes.branch_width)
        self.fusion = nn.Conv1d(2 if self.shape else 1, sizes.feature_width, kernel_size=sizes.branch_width)
        self.head = nn.Linear(sizes.feature_width, outputs)

    def features(self, films: Tensor, detail_side: int | None = None) -> BranchOutputs:
        """Run the branches. `detail_side` shrinks the detail branch's input, which is faster."""
        fine = films if detail_side is None else functional.interpolate(films, detail_side, mode="area")
        detail, feature_map, attention = self.detail.attend(fine)
        branches = [detail]
        if self.shape:
            shape = self.shape.outputs(films)
            if attention is not None:  # The detail branch has a feature for each node. They share the shape feature.
                shape = shape[:, None].expand_as(detail)
            branches.append(shape)
        return BranchOutputs(torch.stack(branches, dim=-2), layout(feature_map, GRID), attention)

    def layouts(self, films: Tensor) -> Tensor:
        """Return only the input of the suitability check."""
        return layout(self.detail.feature_map(films), GRID)

    def classify(self, branches: Tensor, rows: Tensor | None = None) -> Tensor:
        """Fuse the features and return the logits. `rows` replaces the head's weights while the label graph trains."""
        rows = self.head.weight if rows is None else rows
        fused = self.fusion(branches.flatten(0, -3)).view(*branches.shape[:-2], -1)
        if fused.ndim == 2:
            return functional.linear(fused, rows, self.head.bias)
        return torch.sum(fused * rows, dim=2) + self.head.bias

    def forward(self, films: Tensor, detail_side: int | None = None) -> Tensor:
        """Return the logits, as films x nodes."""
        return self.classify(self.features(films, detail_side).branches)
