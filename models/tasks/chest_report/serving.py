"""The whole network as a bundle holds it: a visual network, and the writer."""

from pathlib import Path
from typing import cast

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.draft_manifest import DraftDesign
from models.bundle.manifest import Record
from models.nn.resnet import ResidualSizes, Stages
from models.nn.vit import Sizes, Transformer
from models.tasks.chest_report.writer.network import Writer

_SCORE_COPIES = 16
"""Each finding's score is repeated so often, so that the few scores weigh about as much as a cell's many features."""


class BorrowedSizes(Record):
    """The shape of a borrowed visual network. The defaults are those of release 0.1.0, whose manifests omit them."""

    detail: Sizes
    branch_width: PositiveInt
    grid: PositiveInt = 4
    """The patches are pooled to so many cells each way."""
    scores: NonNegativeInt = 0
    """The number of finding scores that come with each cell. With none, the branch's own output comes instead."""


class BorrowedVisual(nn.Module):
    """A frozen copy of a chest classifier's detail branch, which has learned what disease looks like.

    It gives a coarse grid of cells. Each has the mean features of its patches, and a summary of the whole film.
    """

    def __init__(self, design: DraftDesign, backbone: Path) -> None:
        super().__init__()
        sizes = BorrowedSizes.model_validate(design.architecture)
        side = design.preprocessing.side
        self.detail = Transformer(design.backbone.name, backbone, 1, side, sizes.detail, sizes.branch_width)
        # One row for each finding, which turns the branch's output into its share of the classifier's logit.
        self.readout = nn.Parameter(torch.zeros(sizes.scores, sizes.branch_width)) if sizes.scores else None
        self.width = self.detail.width + (sizes.scores * _SCORE_COPIES or sizes.branch_width)
        self._grid = sizes.grid

    def forward(self, films: Tensor) -> Tensor:
        """The visual features, as films x cells x features."""
        return self.pool(self.detail.vit.forward_features(films))

    def pool(self, tokens: Tensor) -> Tensor:
        """The visual features, from the output tokens of the vision transformer."""
        vit = self.detail.vit
        patches = tokens[:, vit.num_prefix_tokens :].transpose(1, 2).unflatten(2, vit.patch_embed.grid_size)
        cells = functional.adaptive_avg_pool2d(patches, self._grid).flatten(2)
        summary = self._summary(tokens)[:, :, None].expand(-1, -1, cells.shape[2])
        return torch.cat([cells, summary], dim=1).transpose(1, 2)

    def _summary(self, tokens: Tensor) -> Tensor:
        outputs, attention = self.detail.summarise(tokens)
        if attention is None:
            outputs = outputs[:, None]  # A branch that pools by attention has an output for each finding.
        if self.readout is None:
            return outputs.mean(dim=1)
        return (outputs * self.readout).sum(dim=2).repeat(1, _SCORE_COPIES)


class ResidualVisual(nn.Module):
    """The paper's visual network: the last feature map of a residual network, which trains with the writer."""

    def __init__(self, design: DraftDesign, backbone: Path) -> None:
        super().__init__()
        self.stages = Stages(design.backbone.name, backbone, 1, ResidualSizes.model_validate(design.architecture))
        self.width = self.stages.widths[-1]

    def forward(self, films: Tensor) -> Tensor:
        """The visual features, as films x cells x features."""
        return cast(Tensor, self.stages(films)[-1]).flatten(2).transpose(1, 2)


class ServedReport(nn.Module):
    """The network of a report bundle."""

    def __init__(self, design: DraftDesign, backbone: Path) -> None:
        super().__init__()
        visual = BorrowedVisual if "detail" in design.architecture else ResidualVisual
        self.visual = visual(design, backbone)
        self.writer = Writer(design.writer, self.visual.width, len(design.words))
        self._views = design.views

    def grids(self, films: Tensor) -> Tensor:
        """The visual features as studies x cells x features. `films` has each study's views one after the other."""
        cells: Tensor = self.visual(films)
        return cells.reshape(len(films) // self._views, -1, cells.shape[2])

    def forward(self, films: Tensor) -> tuple[Tensor, None]:
        """The bundle's known answer. Nothing else uses it."""
        return self.writer.probe(self.visual(films)), None


def build(design: DraftDesign, backbone: Path) -> ServedReport:
    """The untrained network of a bundle, into which its weights are loaded."""
    return ServedReport(design, backbone)
