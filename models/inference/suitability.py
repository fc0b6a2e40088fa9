"""The suitability check: is this the kind of image that the bundle was trained on?"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.manifest import Suitability
from models.inference.pictures.borders import Crop
from models.inference.pictures.preprocessing import Picture

MAX_FITTED = 3000
"""About the most images whose features are held in memory for a fit, however many there are."""
_SHRINKAGE = 0.01


def layout(feature_map: Tensor, grid: int) -> Tensor:
    """Images x cells x width: the mean feature of each cell of a coarse grid."""
    return functional.adaptive_avg_pool2d(feature_map, grid).flatten(2).transpose(1, 2)


class Distance(nn.Module):
    """The mean squared Mahalanobis distance of an image's cells from the same cells of the training images.

    Since each cell has its own mean, the right anatomy in the wrong place is far away too.
    """

    def __init__(self, cells: int, width: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.zeros(cells, width))
        self.whitening = nn.Parameter(torch.eye(width))

    @torch.no_grad()
    def fit(self, layouts: Tensor) -> None:
        """Take the means and the covariance from the layouts of the training images."""
        self.means.copy_(layouts.mean(dim=0))
        variances, axes = torch.linalg.eigh((layouts - self.means).flatten(0, 1).T.double().cov())
        self.whitening.copy_(axes / (variances + _SHRINKAGE * variances.mean()).sqrt())

    def whitened(self, layouts: Tensor) -> Tensor:
        """The layouts, centred and scaled so that the training images vary equally in every direction."""
        return (layouts - self.means) @ self.whitening

    def forward(self, layouts: Tensor) -> Tensor:
        """The distance of each image."""
        return self.whitened(layouts).square().sum(dim=2).mean(dim=1)


class TaughtDistance(Distance):
    """The greater of the distance and some linear scores, `ways`, that are high for unsuitable images.

    Bundles of release 0.1.0 have this in place of a suitability head, and must still load.
    """

    def __init__(self, cells: int, width: int, ways: int) -> None:
        super().__init__(cells, width)
        self.ways = nn.Parameter(torch.zeros(ways, cells * width))

    def forward(self, layouts: Tensor) -> Tensor:
        """The distance of each image, or its highest score along a way if that is greater."""
        along_ways = self.whitened(layouts).flatten(1) @ self.ways.T
        return torch.maximum(super().forward(layouts), along_ways.amax(dim=1))


def refusal(picture: Picture, crop: Crop, distance: float, kinds: Sequence[float], limits: Suitability) -> str | None:
    """Why the picture is not read, or None. `kinds` are the head's logits for the unsuitable kinds of image."""
    if all((row == picture[0, 0]).all() for row in picture[::-1]):
        return "it is blank"
    shape = misshapen(picture.shape[:2], limits, picture[crop].shape[:2])
    return shape or _of_another_kind(kinds, limits) or unlike(distance, limits)


def _of_another_kind(kinds: Sequence[float], limits: Suitability) -> str | None:
    highest, kind = max(zip(kinds, limits.unsuitable, strict=True), default=(0, ""))
    return f"it does not look like {limits.subject}, but like {kind}" if highest > 0 else None


def misshapen(shape: tuple[int, ...], limits: Suitability, inside_borders: tuple[int, ...] = ()) -> str | None:
    """Why an image of this shape is too small or too narrow to be read, or None."""
    if min(shape) < limits.minimum_side:
        return f"it is {min(shape)} pixels across, and the model needs {limits.minimum_side}"
    short, long = sorted(inside_borders or shape)
    if long > limits.maximum_aspect * short:
        return f"it is too narrow to be {limits.subject}"
    return None


def unlike(distance: float, limits: Suitability) -> str | None:
    """Why an image at this distance from the training images is not read, or None."""
    if distance > limits.maximum_distance:
        return f"it does not look like {limits.subject} (distance {distance:.0f}, limit {limits.maximum_distance:.0f})"
    return None
