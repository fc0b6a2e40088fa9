"""The two networks. Each gives a logit, and a layout of one cell, since tissue has no fixed place in a field."""

from pathlib import Path

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from models.attention import ChannelAttention, SpatialAttention
from models.colon.options import Attention
from models.manifest import Record
from models.suitability import layout
from models.transformer import Sizes, Transformer


class CnnSizes(Record):
    attention: Attention
    widths: tuple[PositiveInt, ...] = (32, 64, 128)
    dense: PositiveInt = 64


class Cnn(nn.Module):
    """Blocks of convolution, norm, ReLU, pooling and attention, then a dense layer."""

    def __init__(self, sizes: CnnSizes) -> None:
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
        self.width = 2 * sum(sizes.widths)

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        x, textures = fields.contiguous(memory_format=torch.channels_last), list[Tensor]()
        for block in self.blocks:
            x = block(x)
            textures += [x.detach().mean((2, 3)), x.detach().diff(dim=2).abs().mean((2, 3))]
        # As logarithms, too little texture is as far from tissue as too much.
        return self.head(x.mean((2, 3))), (torch.cat(textures, dim=1) + 1e-3).log().unsqueeze(1)


class Vit(Transformer):
    def __init__(self, backbone: str, weights: Path, side: int, sizes: Sizes) -> None:
        super().__init__(backbone, weights, 3, side, sizes, 1)

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        logits, midway = super().forward(fields)
        return logits, layout(midway, 1)
