"""The two networks. Each gives a logit, and a layout of one cell, since tissue has no fixed place in a field."""

from pathlib import Path
from typing import cast

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from models.attention import ChannelAttention, SpatialAttention
from models.colon.options import Attention
from models.manifest import Record
from models.suitability import layout
from models.transformer import Sizes, Transformer, frozen, midway

_CHECK_SIDE, _CHECK_PATCH = 84, 14


class CnnSizes(Record):
    attention: Attention
    widths: tuple[PositiveInt, ...] = (32, 64, 128)
    dense: PositiveInt = 64


class Cnn(nn.Module):
    """Blocks of convolution, norm, ReLU, pooling and attention, then a dense layer.

    Its own features mistake some skin and endoscopy for tissue, so a frozen backbone gives the layout.
    """

    def __init__(self, backbone: str, weights: Path, sizes: CnnSizes) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(before, width, kernel_size=3, padding=1, bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(inplace=True),
                nn.MaxPool2d(2),
                ChannelAttention(width) if sizes.attention in ("both", "channel") else nn.Identity(),
                SpatialAttention() if sizes.attention in ("both", "spatial") else nn.Identity(),
            )
            for before, width in zip((3, *sizes.widths), sizes.widths, strict=False)
        )
        self.head = nn.Sequential(nn.Linear(sizes.widths[-1], sizes.dense), nn.ReLU(), nn.Linear(sizes.dense, 1))
        self.vit = frozen(backbone, weights, 3, _CHECK_SIDE, _CHECK_PATCH)
        self.width = self.vit.embed_dim

    def logits(self, fields: Tensor) -> Tensor:
        x = fields.contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            x = block(x)
        logits: Tensor = self.head(x.mean((2, 3)))
        return logits

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        larger = functional.interpolate(fields, _CHECK_SIDE, mode="bicubic")
        maps = self.vit.forward_intermediates(larger, [midway(self.vit)], stop_early=True, intermediates_only=True)
        return self.logits(fields), layout(cast(list[Tensor], maps)[0], 1)


class Vit(Transformer):
    def __init__(self, backbone: str, weights: Path, side: int, sizes: Sizes) -> None:
        super().__init__(backbone, weights, 3, side, sizes, 1)

    def logits(self, fields: Tensor) -> Tensor:
        return super().forward(fields)[0]

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        logits, feature_map = super().forward(fields)
        return logits, layout(feature_map, 1)
