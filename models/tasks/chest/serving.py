"""The chest network as a bundle holds it: with the label graph folded into the head, and a suitability check."""

from pathlib import Path

from torch import Tensor, nn

from models.bundle.manifest import Design
from models.inference.suitability import Distance, TaughtDistance
from models.tasks.chest.network import GRID, ChestArchitecture, ChestNetwork

_WAYS = 6
"""The directions of a `TaughtDistance`, which older bundles have in place of a suitability head.

There is one for each way of spoiling a film, and one for all of them.
"""


class ServedChest(nn.Module):
    """The chest network together with the layers of its suitability check."""

    def __init__(self, network: ChestNetwork, kinds: int) -> None:
        """`kinds` is the number of kinds of unsuitable image that the suitability head knows."""
        super().__init__()
        cells, width = GRID * GRID, network.detail.width
        self.network = network
        self.distance = Distance(cells, width) if kinds else TaughtDistance(cells, width, _WAYS)
        self.suitability = nn.Linear(cells * width, kinds + 1) if kinds else None

    def centred(self, layouts: Tensor) -> Tensor:
        """Return the suitability head's input: each film's layout minus the mean layout, as one row."""
        return (layouts - self.distance.means).flatten(1)

    def forward(self, films: Tensor) -> list[Tensor]:
        """Return the parts of the classifier's `Outputs`. The last node, `no_finding`, is left out."""
        branches, layouts, attention = self.network.features(films)
        outputs = [self.network.classify(branches)[:, :-1], self.distance(layouts)]
        if self.suitability is not None:
            outputs.append(self.suitability(self.centred(layouts)))
        if attention is not None:
            outputs.append(attention[:, :-1])
        return outputs


def build(design: Design, backbone: Path) -> ServedChest:
    """Build the network that a manifest describes. Its trained tensors are not loaded yet."""
    sizes = ChestArchitecture.model_validate(design.architecture)
    network = ChestNetwork(design.backbone.name, backbone, design.preprocessing.side, sizes, len(design.labels) + 1)
    return ServedChest(network, len(design.suitability.unsuitable))
