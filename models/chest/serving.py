"""The chest network as a bundle holds it: the graph folded into the head, and the distance beside it."""

from pathlib import Path

from torch import Tensor, nn

from models.chest.network import GRID, Architecture, ChestNetwork
from models.manifest import Design
from models.suitability import TaughtDistance

_WAYS = 6
"""One for each way of spoiling a film, and one for all of them."""


class Served(nn.Module):
    def __init__(self, network: ChestNetwork) -> None:
        super().__init__()
        self.network = network
        self.distance = TaughtDistance(GRID * GRID, network.detail.width, _WAYS)

    def forward(self, films: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the findings, without the last node, "no finding", and the distance."""
        branches, layouts = self.network.features(films)
        return self.network.classify(branches)[:, :-1], self.distance(layouts)


def build(design: Design, backbone: Path) -> Served:
    sizes = Architecture.model_validate(design.architecture)
    side, nodes = design.preprocessing.side, len(design.labels) + 1
    return Served(ChestNetwork(design.backbone.name, backbone, side, sizes, nodes))
