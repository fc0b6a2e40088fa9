"""The chest network as a bundle holds it: the graph folded into the head, and the suitability check beside it."""

from pathlib import Path

from torch import Tensor, nn

from models.bundle.manifest import Design
from models.inference.suitability import Distance, TaughtDistance
from models.tasks.chest.network import GRID, Architecture, ChestNetwork

_WAYS = 6
"""Of the distance in a bundle with no suitability head: one for each way of spoiling a film, and one for all."""


class Served(nn.Module):
    def __init__(self, network: ChestNetwork, kinds: int) -> None:
        """`kinds` is how many kinds of unsuitable image its head knows."""
        super().__init__()
        cells, width = GRID * GRID, network.detail.width
        self.network = network
        self.distance = Distance(cells, width) if kinds else TaughtDistance(cells, width, _WAYS)
        self.suitability = nn.Linear(cells * width, kinds + 1) if kinds else None

    def centred(self, layouts: Tensor) -> Tensor:
        """What the suitability head is given."""
        return (layouts - self.distance.means).flatten(1)

    def forward(self, films: Tensor) -> list[Tensor]:
        """The parts of the reader's `Outputs`, without the last node, "no finding"."""
        branches, layouts, attention = self.network.features(films)
        outputs = [self.network.classify(branches)[:, :-1], self.distance(layouts)]
        if self.suitability is not None:
            outputs.append(self.suitability(self.centred(layouts)))
        if attention is not None:
            outputs.append(attention[:, :-1])
        return outputs


def build(design: Design, backbone: Path) -> Served:
    sizes = Architecture.model_validate(design.architecture)
    network = ChestNetwork(design.backbone.name, backbone, design.preprocessing.side, sizes, len(design.labels) + 1)
    return Served(network, len(design.suitability.unsuitable))
