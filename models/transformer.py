"""A frozen vision transformer with adapters on top and a linear layer."""

from pathlib import Path
from typing import cast

import timm
import torch
from pydantic import NonNegativeInt, PositiveInt
from timm.layers.patch_embed import PatchEmbed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from models.adapters import adapt
from models.branch import Branch
from models.manifest import Record

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
MIDWAY = 5
"""The block half-way up, whose features still say more of anatomy than of disease."""


class Sizes(Record):
    patch: PositiveInt
    """The pretrained patch embedding is resampled to this."""
    adapted_blocks: PositiveInt
    rank: PositiveInt | None
    """None: no adapters, and every weight is trained."""
    checked_block: NonNegativeInt = MIDWAY


def frozen(backbone: str, weights: Path, channels: int, side: int, patch: int) -> VisionTransformer:
    vit = timm.create_model(
        backbone,
        pretrained=True,
        pretrained_cfg_overlay={"file": str(weights)},
        in_chans=channels,
        num_classes=0,
        img_size=side,
        patch_size=patch,
        dynamic_img_size=True,
    )
    return cast(VisionTransformer, vit).requires_grad_(False)


def flatten_patches(network: nn.Module) -> None:
    """For serving: a processor's convolution copies a large kernel anew on each call, and a product does not."""
    for layer in list(network.modules()):
        if isinstance(layer, PatchEmbed):
            layer.set_submodule("proj", _Patches(layer.proj))


class _Patches(nn.Module):
    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.convolution = convolution

    def forward(self, images: Tensor) -> Tensor:
        side, layer = self.convolution.stride[0], self.convolution
        patches = images.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(3)
        return nn.functional.linear(patches, layer.weight.flatten(1), layer.bias).permute(0, 3, 1, 2)


def map_after(block: int, vit: VisionTransformer, images: Tensor) -> Tensor:
    maps = vit.forward_intermediates(images, [block], stop_early=True, intermediates_only=True)
    return cast(list[Tensor], maps)[0]


class Transformer(Branch):
    def __init__(self, backbone: str, weights: Path, channels: int, side: int, sizes: Sizes, outputs: int) -> None:
        super().__init__()
        self.vit = frozen(backbone, weights, channels, side, sizes.patch)
        if sizes.rank:
            for block in self.vit.blocks[-sizes.adapted_blocks :]:
                adapt(block, sizes.rank)
        else:
            self.vit.requires_grad_(True)
        self.width, self._checked = self.vit.embed_dim, sizes.checked_block
        # Images of one kind give much the same features. The norm takes that away and leaves what differs.
        self.norm = nn.BatchNorm1d(3 * self.width, affine=False, momentum=0.05)
        self.dropout = nn.Dropout(0.3)
        self.project = nn.Linear(3 * self.width, outputs)

    @property
    def hot_layer(self) -> nn.Module:
        """Before the last attention, so that what the class token gathers is credited to where it came from."""
        return self.vit.get_submodule(f"blocks.{len(self.vit.blocks) - 1}.norm1")

    def feature_map(self, images: Tensor) -> Tensor:
        return map_after(self._checked, self.vit, images)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.vit.forward_intermediates(images, indices=[self._checked])
        tokens, (feature_map,) = cast(tuple[Tensor, list[Tensor]], outputs)
        return self.summarise(tokens), feature_map

    def summarise(self, tokens: Tensor) -> Tensor:
        patches = tokens[:, self.vit.num_prefix_tokens :]
        pooled = torch.cat([tokens[:, 0], patches.mean(1), patches.amax(1)], dim=1)
        outputs: Tensor = self.project(self.dropout(self.norm(pooled)))
        return outputs
