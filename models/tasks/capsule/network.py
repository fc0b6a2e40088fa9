"""The relation network: an embedding, and a module that scores how alike a frame and a class's examples are."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn

from models.bundle.manifest import Record
from models.nn.branch import Branch
from models.nn.cbam import AddedAttention
from models.nn.resnet import ResidualSizes, Stages
from models.tasks.capsule.labels import FINDING

_WIDTH = 64


class Architecture(Record):
    embedding: ResidualSizes
    attention: bool
    kinds: tuple[str, ...]
    """The label of each trained kind of frame."""
    enrolled: tuple[str, ...] = ()


class Relation(nn.Module):
    """A convolution over two concatenated maps is the sum of one over each, so each map is convolved only once."""

    def __init__(self, channels: int, cells: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, _WIDTH, 3, padding=1, bias=False)
        self.support = nn.Conv2d(channels, _WIDTH, 3, padding=1, bias=False)
        with torch.no_grad():  # It starts as a difference, which it would take thousands of episodes to find.
            self.support.weight.copy_(-self.query.weight)
        self.rest = nn.Sequential(
            *(nn.BatchNorm2d(_WIDTH), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1, bias=False), nn.BatchNorm2d(_WIDTH), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(_WIDTH * (cells // 4) ** 2, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1)),
        )

    def forward(self, maps: Tensor, supports: Tensor) -> Tensor:
        """Frames x classes of logits. `supports` has been through `support`: one for each class, or frame and class."""
        pairs = self.query(maps)[:, None] + supports
        logits: Tensor = self.rest(pairs.flatten(0, 1))
        return logits.view(pairs.shape[:2])


class RelationNetwork(Branch):
    def __init__(self, backbone: str, weights: Path, side: int, sizes: Architecture) -> None:
        super().__init__()
        self.embedding = Stages(backbone, weights, 3, sizes.embedding)
        if sizes.attention:
            for stage, width in zip(self.embedding.stages, self.embedding.widths, strict=True):
                for block in stage.children():
                    block.se = AddedAttention(width)  # timm's slot before the shortcut is added.
        self.width, cells = self.embedding.widths[1], math.ceil(side / 32)
        self.relation = Relation(self.embedding.widths[-1], cells)
        self.supports = nn.Parameter(torch.zeros(len(sizes.kinds) + len(sizes.enrolled), _WIDTH, cells, cells))
        self._bleeds = [label == FINDING.name for label in sizes.kinds]

    @property
    def hot_layer(self) -> nn.Module:
        """The last stage has too few cells to point anywhere."""
        return self.embedding.stages[-2]

    def support(self, frames: Tensor) -> Tensor:
        """What is kept of a class's examples."""
        features: Tensor = self.relation.support(self.embedding(frames)[-1])
        return features.mean(dim=0)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """An enrolled class is set against the trained kinds alone, so that enrolling one changes no other score."""
        _, checked, _, maps = self.embedding(frames)
        relations = self.relation(maps, self.supports)
        trained, enrolled = relations.tensor_split([len(self._bleeds)], dim=1)
        logits = [contrast(trained, self._bleeds), enrolled - trained.amax(dim=1, keepdim=True)]
        return torch.cat(logits, dim=1), checked


def contrast(relations: Tensor, chosen: list[bool]) -> Tensor:
    """The logit of a frame being of one of the chosen kinds and not of the others."""
    mask = torch.tensor(chosen, device=relations.device)
    return relations[:, mask].logsumexp(1, keepdim=True) - relations[:, ~mask].logsumexp(1, keepdim=True)
