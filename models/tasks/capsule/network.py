"""The relation network: an embedding, and a module that scores how alike a frame and a class's examples are."""

import math
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.manifest import Record
from models.nn.branch import Branch
from models.nn.cbam import AddedAttention
from models.nn.resnet import ResidualSizes, Stages
from models.tasks.capsule.labels import FINDING

Comparison = Literal["relation", "nearest_mean"]
"""How a frame is compared with a class: by the relation module, or by the cosine to the mean of its examples."""

_WIDTH = 64
_COSINE_SCALE, _COSINE_MIDDLE = 15, 0.7
"""These turn a cosine into a logit."""


class CapsuleArchitecture(Record):
    """The `architecture` of a capsule manifest."""

    embedding: ResidualSizes
    attention: bool
    """Every residual block has CBAM."""
    pooled: bool = False
    """A class is kept as one mean vector, and the relation module only corrects the cosine to it.

    If not, a class is a whole feature map, as in the paper.
    """
    kinds: tuple[str, ...]
    """The label of each trained kind of frame."""
    enrolled: tuple[str, ...] = ()
    enrols_by: Comparison = "relation"
    """The comparison for enrolled classes. Only a pooled network can use the nearest mean."""


class Relation(nn.Module):
    """The paper's relation module: two convolution blocks and two dense layers over two concatenated feature maps.

    A convolution over concatenated maps is the sum of one over each, so each map is convolved only once.
    """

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
        """Logits, as frames x classes. `supports` has been through `support`, for each class or frame and class."""
        pairs = self.query(maps)[:, None] + supports
        logits: Tensor = self.rest(pairs.flatten(0, 1))
        return logits.view(pairs.shape[:2])


class RelationNetwork(Branch):
    """A ResNet that embeds a frame, the relation module, and the support of each class: what is kept of it."""

    def __init__(self, backbone: str, weights: Path, side: int, sizes: CapsuleArchitecture) -> None:
        super().__init__()
        self.embedding = Stages(backbone, weights, 3, sizes.embedding)
        if sizes.attention:
            for stage, width in zip(self.embedding.stages, self.embedding.widths, strict=True):
                for block in stage.children():
                    block.se = AddedAttention(width)  # timm's slot before the shortcut is added.
        self.width, channels, cells = self.embedding.widths[1], self.embedding.widths[-1], math.ceil(side / 32)
        self.relation = Relation(channels, cells)
        support_shape = (channels,) if sizes.pooled else (_WIDTH, cells, cells)
        self.supports = nn.Parameter(torch.zeros(len(sizes.kinds) + len(sizes.enrolled), *support_shape))
        self._sizes = sizes
        self._bleeds = [label == FINDING.name for label in sizes.kinds]
        if sizes.pooled:  # The correction starts as nothing.
            nn.init.zeros_(self.relation.rest[-1].get_parameter("weight"))

    @property
    def hot_layer(self) -> nn.Module:
        """The stage before the last, which has too few cells to point anywhere."""
        return self.embedding.stages[-2]

    def maps(self, frames: Tensor) -> Tensor:
        """The feature map of each frame."""
        maps: Tensor = self.embedding(frames)[-1]
        return maps

    def single_supports(self, maps: Tensor) -> Tensor:
        """The support that each feature map would be by itself. That of several examples is their mean."""
        return maps.mean((2, 3)) if self._sizes.pooled else self.relation.support(maps)

    def support(self, frames: Tensor) -> Tensor:
        """The support of a class with these examples."""
        return self.single_supports(self.maps(frames)).mean(dim=0)

    def relate(self, maps: Tensor, supports: Tensor) -> Tensor:
        """How alike each frame and each class are, as logits. `supports` is for each class, or frame and class."""
        if not self._sizes.pooled:
            logits: Tensor = self.relation(maps, supports)
            return logits
        # A map with the same vector in every cell needs no convolution: the sum of the kernel gives the same inside.
        projected = functional.linear(supports, self.relation.support.weight.sum((2, 3)))
        correction: Tensor = self.relation(maps, projected[..., None, None])
        return nearness(maps, supports) + correction

    def against_trained(self, maps: Tensor, supports: Tensor, trained_relations: Tensor) -> Tensor:
        """For classes that are enrolled, the logit of a frame being more like them than like any trained kind."""
        if self._sizes.enrols_by == "relation":
            return self.relate(maps, supports) - trained_relations.amax(dim=1, keepdim=True)
        trained = nearness(maps, self.supports[: len(self._bleeds)])
        return nearness(maps, supports) - trained.amax(dim=1, keepdim=True)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of bleeding and of each enrolled class, and the features for the suitability check.

        An enrolled class is set against the trained kinds alone, so that enrolling one changes no other score.
        """
        _, checked, _, maps = self.embedding(frames)
        trained, enrolled = self.supports.tensor_split([len(self._bleeds)])
        relations = self.relate(maps, trained)
        logits = [contrast(relations, self._bleeds)]
        if len(enrolled):
            logits.append(self.against_trained(maps, enrolled, relations))
        return torch.cat(logits, dim=1), checked


def nearness(maps: Tensor, means: Tensor) -> Tensor:
    """The cosine between each frame's mean feature and each class's, as a logit."""
    frames, classes = (functional.normalize(one, dim=-1) for one in (maps.float().mean((2, 3)), means.float()))
    cosines = (frames[:, None] * classes).sum(dim=-1)
    return _COSINE_SCALE * (cosines - _COSINE_MIDDLE)


def contrast(relations: Tensor, chosen: list[bool]) -> Tensor:
    """The logit of a frame being of one of the chosen kinds and not of the others."""
    among, others = ([kind for kind, one in enumerate(chosen) if one == wanted] for wanted in (True, False))
    return relations[:, among].logsumexp(1, keepdim=True) - relations[:, others].logsumexp(1, keepdim=True)
