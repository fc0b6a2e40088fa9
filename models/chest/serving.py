"""The chest network as a bundle holds it: the graph folded into the head, and the distance beside it."""

from pathlib import Path

from torch import Tensor, nn

from models.chest.architecture import Architecture
from models.chest.network import ChestNetwork
from models.manifest import Manifest
from models.suitability import Distance


class Served(nn.Module):
    def __init__(self, network: ChestNetwork) -> None:
        super().__init__()
        self.network = network
        self.distance = Distance(network.detail.width)

    def forward(self, films: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the findings, without the last node, "no finding", and the distance."""
        branches, layouts = self.network.features(films)
        return self.network.classify(branches)[:, :-1], self.distance(layouts)


def build(manifest: Manifest, backbone: Path) -> Served:
    sizes = Architecture.model_validate(manifest.architecture)
    side, nodes = manifest.preprocessing.side, len(manifest.labels) + 1
    return Served(ChestNetwork(manifest.backbone.name, backbone, side, sizes, nodes))
