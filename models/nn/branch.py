"""The interface that every backbone offers to the tasks."""

from torch import Tensor, nn


class Branch(nn.Module):
    """A backbone with an output layer.

    Called on a batch of images, it returns its outputs and a feature map for the suitability check.
    """

    width: int
    """The number of channels of the feature map."""
    queries: nn.Module | None
    """The layers that compute the attention weights. None if the branch does not use attention pooling."""

    def __init__(self) -> None:
        super().__init__()
        self.queries = None

    @property
    def hot_layer(self) -> nn.Module:
        """The layer from whose output heat maps are computed."""
        raise NotImplementedError

    def attend(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the outputs, the feature map and the attention weights (None without attention pooling)."""
        outputs, feature_map = self(images)
        return outputs, feature_map, None

    def outputs(self, images: Tensor) -> Tensor:
        """Return the outputs alone."""
        outputs: Tensor = self(images)[0]
        return outputs

    def feature_map(self, images: Tensor) -> Tensor:
        """Return the feature map alone."""
        feature_map: Tensor = self(images)[1]
        return feature_map
