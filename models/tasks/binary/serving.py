"""A network as a bundle holds it, with the distance beside it."""

from torch import Tensor, nn

from models.inference.suitability import Distance, TaughtDistance, layout
from models.nn.branch import Branch


class Served(nn.Module):
    """Its layout has one cell, since nothing has a fixed place in these images."""

    def __init__(self, network: Branch, taught: bool = False) -> None:
        super().__init__()
        self.network = network
        self.distance = TaughtDistance(1, network.width, 1) if taught else Distance(1, network.width)

    def layouts(self, images: Tensor) -> Tensor:
        return layout(self.network.feature_map(images), 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, feature_map = self.network(images)
        return logits, self.distance(layout(feature_map, 1))
