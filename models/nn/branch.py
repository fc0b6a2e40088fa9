"""What the tasks ask of a network, whichever backbone it has."""

from torch import Tensor, nn


class Branch(nn.Module):
    """Called on images, it gives its outputs and a feature map of `width` channels for the suitability check."""

    width: int
    queries: nn.Module | None
    """The layers that give its attention, if it pools by that."""

    def __init__(self) -> None:
        super().__init__()
        self.queries = None

    @property
    def hot_layer(self) -> nn.Module:
        """The layer from whose output heat maps are drawn."""
        raise NotImplementedError

    def attend(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The outputs and the feature map, and where it looked if it pools by attention."""
        outputs, feature_map = self(images)
        return outputs, feature_map, None

    def outputs(self, images: Tensor) -> Tensor:
        outputs: Tensor = self(images)[0]
        return outputs

    def feature_map(self, images: Tensor) -> Tensor:
        feature_map: Tensor = self(images)[1]
        return feature_map
