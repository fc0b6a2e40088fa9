"""A pretrained residual network (ResNet): frozen with adapters on its last stages, or trained whole."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, cast

import timm
import torch
from pydantic import Field, PositiveInt
from timm.models.resnet import ResNet
from torch import Tensor, nn

from models.bundle.backbones import architecture_of
from models.bundle.manifest import Record
from models.nn.branch import Branch
from models.nn.lora import adapt


class ResidualSizes(Record):
    """The settings of a ResNet branch, as a manifest stores them."""

    adapted_stages: Annotated[int, Field(ge=1, le=4)]
    """How many of the last stages get adapters."""
    rank: PositiveInt | None
    """The rank of the adapters. With None there are no adapters, and every weight is trained."""


def resnet_name(network: str) -> str:
    """Return timm's name for the pretrained weights of a network such as `resnet50`."""
    return f"{network}.a1_in1k"


class Stages(nn.Module):
    """A ResNet without its classification layer."""

    def __init__(self, backbone: str, weights: Path, channels: int, sizes: ResidualSizes) -> None:
        super().__init__()
        overlay = {"file": str(weights)}
        name = architecture_of(backbone)
        made = timm.create_model(name, True, pretrained_cfg_overlay=overlay, in_chans=channels, num_classes=0)
        net = cast(ResNet, made)
        stages = [stage for name, stage in net.named_children() if name.startswith("layer")]
        if sizes.rank:
            _freeze(net)
            for stage in stages[-sizes.adapted_stages :]:
                adapt(stage, sizes.rank)
        self.stem = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool)
        self.stages = nn.ModuleList(stages)
        self.widths: list[int] = [cast(int, stage["num_chs"]) for stage in net.feature_info[1:]]

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the feature map after each of the four stages."""
        maps = [self.stem(images.contiguous(memory_format=torch.channels_last))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class Residual(Branch):
    """A branch made of a ResNet, average pooling and a linear layer."""

    def __init__(self, backbone: str, weights: Path, channels: int, sizes: ResidualSizes, outputs: int) -> None:
        super().__init__()
        self.stages = Stages(backbone, weights, channels, sizes)
        *_, self.width, last = self.stages.widths
        self.head = nn.Sequential(nn.BatchNorm1d(last, affine=False), nn.Dropout(0.3), nn.Linear(last, outputs))

    @property
    def hot_layer(self) -> nn.Module:
        """The last stage."""
        return self.stages.stages[-1]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the square root of the third stage's feature map.

        The root shrinks rare large values. They would make the suitability check decline unusual but suitable images.
        """
        *_, checked, last = self.stages(images)
        return self.head(last.mean((2, 3))), checked.sqrt()


def _freeze(net: nn.Module) -> None:
    """Freeze a ResNet. Each batch norm is folded into the convolution before it, so no batch changes its statistics."""
    for parent in list(net.eval().modules()):
        for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.set_submodule(first, nn.utils.fuse_conv_bn_eval(convolution, norm))
                parent.set_submodule(second, nn.Identity())
    net.requires_grad_(False).to(memory_format=torch.channels_last)
