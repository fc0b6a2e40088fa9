"""A network with one finding as a bundle holds it, with the suitability check beside it."""

from torch import Tensor, nn

from models.bundle.manifest import Suitability
from models.inference.suitability import Distance, TaughtDistance, layout
from models.nn.branch import Branch


class ServedBinary(nn.Module):
    """A network, its distance from the training images and, if it was taught unsuitable kinds, a suitability head."""

    def __init__(self, network: Branch, limits: Suitability, taught_distance: bool = False) -> None:
        super().__init__()
        kinds = len(limits.unsuitable)
        self.network = network
        self.distance = TaughtDistance(1, network.width, 1) if taught_distance else Distance(1, network.width)
        self.suitability = nn.Linear(network.width, kinds) if kinds else None

    def layouts(self, images: Tensor) -> Tensor:
        """The features that the check is made on. They have one cell: nothing has a fixed place in these images."""
        return layout(self.network.feature_map(images), 1)

    def centred(self, layouts: Tensor) -> Tensor:
        """What the suitability head is given."""
        return (layouts - self.distance.means).flatten(1)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The parts of the classifier's `Outputs`."""
        logits, feature_map = self.network(images)
        layouts = layout(feature_map, 1)
        outputs = [logits, self.distance(layouts)]
        if self.suitability is not None:
            outputs.append(self.suitability(self.centred(layouts)))
        return outputs
