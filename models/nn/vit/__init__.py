"""A pretrained vision transformer (ViT): frozen with adapters on its last blocks, or trained whole."""

from pathlib import Path
from typing import Any, cast

import timm
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from timm.layers.patch_embed import PatchEmbed
from timm.models import adapt_input_conv
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor, nn

from models.bundle.backbones import architecture_of
from models.bundle.manifest import Record
from models.errors import ModelError
from models.nn.branch import Branch
from models.nn.lora import adapt
from models.nn.vit.weights import vit_tensors

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
MIDWAY = 5
"""The index of the middle block, whose features describe anatomy more than disease."""


class Sizes(Record):
    """The settings of a transformer branch, as a manifest stores them."""

    patch: PositiveInt
    """The side of a patch in pixels. The pretrained patch embedding is resampled to it."""
    adapted_blocks: PositiveInt
    """How many of the last blocks get adapters."""
    rank: PositiveInt | None
    """The rank of the adapters. With None there are no adapters, and every weight is trained."""
    checked_block: NonNegativeInt = MIDWAY
    """The block whose output the suitability check uses."""
    queries: NonNegativeInt = 0
    """The number of findings that each get their own attention pooling and outputs. With 0, max pooling is used."""
    drop_path: NonNegativeFloat = 0
    """Stochastic depth: how often training skips the last block. Earlier blocks are skipped less often."""


def frozen(
    backbone: str, weights: Path, channels: int, side: int, patch: int, drop_path: float = 0
) -> VisionTransformer:
    """Load a pretrained transformer with all its weights frozen."""
    tensors = vit_tensors(weights)
    layer_scale: dict[str, Any] = {"init_values": 1.0} if "blocks.0.ls1.gamma" in tensors else {}
    vit = timm.create_model(
        architecture_of(backbone),
        in_chans=channels,
        num_classes=0,
        img_size=side,
        patch_size=patch,
        drop_path_rate=drop_path,
        dynamic_img_size=True,
        **layer_scale,
    )
    if unmatched := sorted(vit.state_dict().keys() ^ tensors.keys()):
        raise ModelError(f"the weights of {backbone} do not fit its architecture: only one of them has {unmatched[0]}")
    tensors = _resampled(tensors, cast(VisionTransformer, vit))
    first = tensors["patch_embed.proj.weight"]
    vit.load_state_dict(tensors | {"patch_embed.proj.weight": adapt_input_conv(channels, first)})
    embedding = cast(PatchEmbed, vit.patch_embed)
    embedding.set_submodule("proj", _Patches(embedding.proj))
    return cast(VisionTransformer, vit).requires_grad_(False)


def _resampled(tensors: dict[str, Tensor], vit: VisionTransformer) -> dict[str, Tensor]:
    """Return the pretrained tensors, resampled to the transformer's side and patch.

    That takes a pseudo-inverse, whose last digits depend on the number of threads. bfloat16 would magnify them into
    the third digit of a score, so it runs on one thread.
    """
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return checkpoint_filter_fn(tensors, vit)
    finally:
        torch.set_num_threads(count)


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
    """Return the feature map after one block. The later blocks are not run."""
    maps = vit.forward_intermediates(images, [block], stop_early=True, intermediates_only=True)
    return cast(list[Tensor], maps)[0]


class Transformer(Branch):
    """A branch made of a vision transformer, pooling and a linear layer."""

    def __init__(self, backbone: str, weights: Path, channels: int, side: int, sizes: Sizes, outputs: int) -> None:
        super().__init__()
        self.vit = frozen(backbone, weights, channels, side, sizes.patch, sizes.drop_path)
        if sizes.rank:
            for block in self.vit.blocks[-sizes.adapted_blocks :]:
                adapt(block, sizes.rank)
        else:
            self.vit.requires_grad_(True)
        self.width, self._checked = self.vit.embed_dim, min(sizes.checked_block, len(self.vit.blocks) - 1)
        # Images of one kind have very similar features. The norm removes the common part and keeps the differences.
        self.norm = nn.BatchNorm1d(3 * self.width, affine=False, momentum=0.05)
        self.dropout = nn.Dropout(0.3)
        self.project = nn.Linear(3 * self.width, outputs)
        if sizes.queries:
            self.queries = nn.Sequential(nn.Linear(self.width, 128), nn.GELU(), nn.Linear(128, sizes.queries))

    @property
    def hot_layer(self) -> nn.Module:
        """The norm before the last block's attention.

        The class token has not yet gathered from the patches there, so a heat map shows where its evidence came from.
        """
        return self.vit.get_submodule(f"blocks.{len(self.vit.blocks) - 1}.norm1")

    def feature_map(self, images: Tensor) -> Tensor:
        """Return the feature map for the suitability check, without running the later blocks."""
        return map_after(self._checked, self.vit, images)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs and the feature map."""
        return self.attend(images)[:2]

    def attend(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the outputs, the feature map, and any attention as images x queries x rows x columns."""
        seen = self.vit.forward_intermediates(images, indices=[self._checked])
        tokens, (feature_map,) = cast(tuple[Tensor, list[Tensor]], seen)
        outputs, attention = self.summarise(tokens)
        if attention is not None:
            attention = attention.unflatten(2, feature_map.shape[2:])
        return outputs, feature_map, attention

    def summarise(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """Pool the last block's tokens. Return the outputs, and each query's attention over the patches."""
        patches = tokens[:, self.vit.num_prefix_tokens :]
        whole = torch.cat([tokens[:, 0], patches.mean(1)], dim=1)
        if self.queries is None:
            pooled = torch.cat([whole, patches.amax(1)], dim=1)
            return self.project(self.dropout(self.norm(pooled))), None
        attention = self.queries(patches).transpose(1, 2).float().softmax(dim=2)
        pooled = torch.cat([whole[:, None].expand(-1, attention.shape[1], -1), attention @ patches], dim=2)
        normed = self.norm(pooled.flatten(0, 1)).view_as(pooled)
        return self.project(self.dropout(normed)), attention
