"""A frozen vision transformer with adapters on top and a linear layer."""

from pathlib import Path
from typing import cast

import timm
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from timm.layers.patch_embed import PatchEmbed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from models.bundle.manifest import Record
from models.nn.branch import Branch
from models.nn.lora import adapt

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
    queries: NonNegativeInt = 0
    """It pools by attention for each of so many findings, and gives outputs for each. With none, by the maximum."""
    drop_path: NonNegativeFloat = 0
    """In training, how often the last block is skipped. Earlier ones are skipped less."""


def frozen(
    backbone: str, weights: Path, channels: int, side: int, patch: int, drop_path: float = 0
) -> VisionTransformer:
    vit = timm.create_model(
        backbone,
        pretrained=True,
        pretrained_cfg_overlay={"file": str(weights)},
        in_chans=channels,
        num_classes=0,
        img_size=side,
        patch_size=patch,
        drop_path_rate=drop_path,
        dynamic_img_size=True,
    )
    embedding = cast(PatchEmbed, vit.patch_embed)
    embedding.set_submodule("proj", _Patches(embedding.proj))
    return cast(VisionTransformer, vit).requires_grad_(False)


class _Patches(nn.Module):
    """The patch embedding as a matrix product. A convolution with so large a kernel wastes time and memory."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias

    def forward(self, images: Tensor) -> Tensor:
        side = self.weight.shape[-1]
        patches = images.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(3)
        return nn.functional.linear(patches, self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


def map_after(block: int, vit: VisionTransformer, images: Tensor) -> Tensor:
    maps = vit.forward_intermediates(images, [block], stop_early=True, intermediates_only=True)
    return cast(list[Tensor], maps)[0]


class Transformer(Branch):
    def __init__(self, backbone: str, weights: Path, channels: int, side: int, sizes: Sizes, outputs: int) -> None:
        super().__init__()
        self.vit = frozen(backbone, weights, channels, side, sizes.patch, sizes.drop_path)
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
        if sizes.queries:
            self.queries = nn.Sequential(nn.Linear(self.width, 128), nn.GELU(), nn.Linear(128, sizes.queries))

    @property
    def hot_layer(self) -> nn.Module:
        """Before the last attention, so that what the class token gathers is credited to where it came from."""
        return self.vit.get_submodule(f"blocks.{len(self.vit.blocks) - 1}.norm1")

    def feature_map(self, images: Tensor) -> Tensor:
        return map_after(self._checked, self.vit, images)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.attend(images)[:2]

    def attend(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        seen = self.vit.forward_intermediates(images, indices=[self._checked])
        tokens, (feature_map,) = cast(tuple[Tensor, list[Tensor]], seen)
        outputs, attention = self.summarise(tokens)
        return outputs, feature_map, None if attention is None else attention.unflatten(2, feature_map.shape[2:])

    def summarise(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """The outputs, and each query's attention over the patches."""
        patches = tokens[:, self.vit.num_prefix_tokens :]
        whole = torch.cat([tokens[:, 0], patches.mean(1)], dim=1)
        if self.queries is None:
            return self.project(self.dropout(self.norm(torch.cat([whole, patches.amax(1)], dim=1)))), None
        attention = self.queries(patches).transpose(1, 2).float().softmax(dim=2)
        pooled = torch.cat([whole[:, None].expand(-1, attention.shape[1], -1), attention @ patches], dim=2)
        normed = self.norm(pooled.flatten(0, 1)).view_as(pooled)
        return self.project(self.dropout(normed)), attention
