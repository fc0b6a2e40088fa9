"""The paper's network: a small CNN with channel and spatial attention."""

from pathlib import Path

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.manifest import Record
from models.nn.branch import Branch
from models.nn.cbam import ChannelAttention, SpatialAttention
from models.nn.vit import MIDWAY, frozen, map_after
from models.tasks.colon.options import Attention

_CHECK_SIDE, _CHECK_PATCH = 84, 14


class CnnSizes(Record):
    """The `architecture` of a manifest with the CNN."""

    attention: Attention
    widths: tuple[PositiveInt, ...] = (32, 64, 128)
    dense: PositiveInt = 64


class Cnn(Branch):
    """Blocks of convolution, norm, ReLU, pooling and attention, then a dense layer.

    Its own features mistake some skin and endoscopy for tissue, so a frozen backbone gives the feature map.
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

    @property
    def hot_layer(self) -> nn.Module:
        """The last block."""
        return self.blocks[-1]

    def outputs(self, images: Tensor) -> Tensor:
        """The logits, which need no backbone."""
        x = images.contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            x = block(x)
        logits: Tensor = self.head(x.mean((2, 3)))
        return logits

    def feature_map(self, images: Tensor) -> Tensor:
        """The backbone's features, for the suitability check."""
        return map_after(MIDWAY, self.vit, functional.interpolate(images, _CHECK_SIDE, mode="bicubic"))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the feature map."""
        return self.outputs(images), self.feature_map(images)
