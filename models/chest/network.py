"""Two vision transformers, one for detail and one for shape, fused into one feature."""

from pathlib import Path
from typing import cast

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from models.adapters import adapt
from models.chest.architecture import Architecture, Branch
from models.suitability import layout


class Transformer(nn.Module):
    """One branch: a frozen ViT with its patch embedding resampled, adapters on top and a linear layer."""

    def __init__(self, backbone: str, weights: Path, side: int, branch: Branch, width: int) -> None:
        super().__init__()
        vit = timm.create_model(
            backbone,
            pretrained=True,
            pretrained_cfg_overlay={"file": str(weights)},
            in_chans=1,
            num_classes=0,
            img_size=side,
            patch_size=branch.patch,
            dynamic_img_size=True,
        )
        self.vit = cast(VisionTransformer, vit).requires_grad_(False)
        for block in self.vit.blocks[-branch.adapted_blocks :]:
            adapt(block, branch.rank)
        self.width = self.vit.embed_dim
        # All chest films give much the same features. The norm takes that away and leaves what differs.
        self.norm = nn.BatchNorm1d(3 * self.width, affine=False, momentum=0.05)
        self.dropout = nn.Dropout(0.3)
        self.project = nn.Linear(3 * self.width, width)

    def forward(self, films: Tensor) -> tuple[Tensor, Tensor]:
        """The branch's output, and the feature map half-way up, which still says more of anatomy than disease."""
        outputs = self.vit.forward_intermediates(films, indices=[len(self.vit.blocks) // 2 - 1])
        tokens, (midway,) = cast(tuple[Tensor, list[Tensor]], outputs)
        patches = tokens[:, self.vit.num_prefix_tokens :]
        pooled = torch.cat([tokens[:, 0], patches.mean(1), patches.amax(1)], dim=1)
        return self.project(self.dropout(self.norm(pooled))), midway


class ChestNetwork(nn.Module):
    def __init__(self, backbone: str, weights: Path, side: int, sizes: Architecture, outputs: int) -> None:
        super().__init__()
        self.detail = Transformer(backbone, weights, side, sizes.detail, sizes.branch_width)
        self.shape = Transformer(backbone, weights, side, sizes.shape, sizes.branch_width)
        self.fusion = nn.Conv1d(2, sizes.feature_width, kernel_size=sizes.branch_width)
        self.head = nn.Linear(sizes.feature_width, outputs)

    def features(self, films: Tensor, detail_side: int | None = None) -> tuple[Tensor, Tensor]:
        """The branches' outputs as two channels, and the layout. A smaller `detail_side` means fewer tokens."""
        fine = films if detail_side is None else functional.interpolate(films, detail_side, mode="area")
        (detail, midway), (shape, _) = self.detail(fine), self.shape(films)
        return torch.stack([detail, shape], dim=1), layout(midway)

    def classify(self, branches: Tensor) -> Tensor:
        logits: Tensor = self.head(self.fusion(branches).squeeze(2))
        return logits

    def forward(self, films: Tensor, detail_side: int | None = None) -> Tensor:
        return self.classify(self.features(films, detail_side)[0])
