"""The whole network as a bundle holds it: a visual network, and the writer."""

from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.draft_manifest import DraftDesign
from models.bundle.manifest import Record
from models.nn.resnet import ResidualSizes, Stages
from models.nn.vit import Sizes, Transformer
from models.tasks.chest_report.writer.network import Writer

_GRID = 4


class BorrowedSizes(Record):
    detail: Sizes
    branch_width: int


class Borrowed(nn.Module):
    """A copy of a chest classifier's detail branch. Each cell of a coarse grid comes with the branch's own output."""

    def __init__(self, design: DraftDesign, backbone: Path) -> None:
        super().__init__()
        sizes, side = BorrowedSizes.model_validate(design.architecture), design.preprocessing.side
        self.detail = Transformer(design.backbone.name, backbone, 1, side, sizes.detail, sizes.branch_width)
        self.width = self.detail.width + sizes.branch_width

    def forward(self, films: Tensor) -> Tensor:
        tokens = self.detail.vit.forward_features(films)
        patches = tokens[:, self.detail.vit.num_prefix_tokens :].transpose(1, 2)
        cells = functional.adaptive_avg_pool2d(patches.unflatten(2, self.detail.vit.patch_embed.grid_size), _GRID)
        outputs, attention = self.detail.summarise(tokens)
        if attention is not None:
            outputs = outputs.mean(dim=1)
        whole = outputs[:, :, None].expand(-1, -1, _GRID**2)
        return torch.cat([cells.flatten(2), whole], dim=1).transpose(1, 2)


class Trained(nn.Module):
    """The paper's: the last feature map of a residual network, which trains with the writer."""

    def __init__(self, design: DraftDesign, backbone: Path) -> None:
        super().__init__()
        self.stages = Stages(design.backbone.name, backbone, 1, ResidualSizes.model_validate(design.architecture))
        self.width = self.stages.widths[-1]

    def forward(self, films: Tensor) -> Tensor:
        return cast(Tensor, self.stages(films)[-1]).flatten(2).transpose(1, 2)


class Served(nn.Module):
    def __init__(self, design: DraftDesign, backbone: Path) -> None:
        super().__init__()
        self.visual = (Borrowed if "detail" in design.architecture else Trained)(design, backbone)
        self.writer = Writer(design.writer, self.visual.width, len(design.words))
        self._views = design.views

    def grids(self, films: Tensor) -> Tensor:
        """Studies x cells x features, from each study's views one after the other."""
        cells: Tensor = self.visual(films)
        return cells.reshape(len(films) // self._views, -1, cells.shape[2])

    def forward(self, films: Tensor) -> tuple[Tensor, None]:
        """For the known answer: a few logits after a few words."""
        words = torch.arange(8, device=films.device).expand(len(films), -1)
        return self.writer(words, self.writer.encode(self.visual(films)))[:, -1, :8], None


build = Served
