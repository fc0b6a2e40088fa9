"""Data augmentation for chest films: random changes like those of another room, detector or archive.

The functions work on a batch of films x 1 x side x side, on any device, and use torch's random generator.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

_UNSHARP_MASKS = (((0.7, 2.5), (0, 1.5)), ((4, 10), (-0.15, 1)), ((20, 45), (-0.15, 0.8)))
"""For edges, ribs and lungs: the range of the blur's sigma, and the range of the mask's strength."""


def varied(films: Tensor, mirror: bool = True) -> tuple[Tensor, Tensor]:
    """Augment a batch. Return the new films and their `origins`.

    The origins say where each pixel came from, as films x side x side x 2, with x and y from -1 to 1.
    """
    origins = _random_origins(films, mirror)
    moved = functional.grid_sample(_stretched(films), origins, "bicubic", "border", align_corners=False)
    changed = _toned(_refocused(moved))
    changed = torch.where(_outside(origins), _sometimes(films, 0.3, 0, 1), changed)
    return changed + torch.randn_like(films) * _sometimes(films, 0.5, 0, 0.03), origins


def inside_boxes(origins: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """Return the share of each grid cell of an augmented film that lies in each node's box.

    The result is films x nodes x cells x cells.
    """
    x, y = ((origins[:, None, 1::3, 1::3] + 1) / 2).unbind(dim=4)
    left, top, right, bottom = boxes[:, :, None, None].unbind(dim=4)
    inside = (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
    return functional.adaptive_avg_pool2d(inside.float(), cells)


def standardised(films: Tensor) -> Tensor:
    """Scale each film to a mean of 0 and a standard deviation of 1."""
    spread, mean = torch.std_mean(films, dim=(1, 2, 3), correction=0, keepdim=True)
    return (films - mean) / spread.clamp(min=1e-6)


def _uniform(films: Tensor, low: float, high: float) -> Tensor:
    """Draw one uniform random number for each film."""
    return films.new_empty(len(films), 1, 1, 1).uniform_(low, high)


def _sometimes(films: Tensor, share: float, low: float, high: float) -> Tensor:
    """Draw like `_uniform` for that share of the films, and give 0 for the rest."""
    return _uniform(films, low, high) * (_uniform(films, 0, 1) < share)


def _stretched(films: Tensor) -> Tensor:
    """Scale each film to the range from 0 to 1."""
    black, white = films.amin(dim=(2, 3), keepdim=True), films.amax(dim=(2, 3), keepdim=True)
    return (films - black) / (white - black).clamp(min=1e-6)


def _random_origins(films: Tensor, mirror: bool) -> Tensor:
    """Draw a random shift, size, aspect ratio and tilt for each film.

    Some films shrink, which leaves a border around them. With `mirror`, half of them are mirrored.
    """
    angle = _uniform(films, -1, 1) * _uniform(films, 0, math.radians(14))
    size = _uniform(films, 0.84, 1.04) + _sometimes(films, 0.15, 0, 0.25)
    wide = size * _uniform(films, 0.93, 1.07)
    if mirror:
        wide = wide * _uniform(films, -1, 1).sign()
    tall = size * _uniform(films, 0.93, 1.07)
    across, down = _uniform(films, -0.1, 0.1), _uniform(films, -0.1, 0.1)
    entries = [wide * angle.cos(), -tall * angle.sin(), across, wide * angle.sin(), tall * angle.cos(), down]
    return functional.affine_grid(torch.cat(entries, dim=1).view(-1, 2, 3), list(films.shape), align_corners=False)


def _outside(origins: Tensor) -> Tensor:
    """Return a mask of the pixels that lie beyond the film or, on a few films, beyond a round shutter."""
    x, y = origins[:, None].unbind(dim=4)
    radius = 2 - _sometimes(x, 0.08, 0.7, 0.95)
    return (x.abs() > 1) | (y.abs() > 1) | (x.hypot(y) > radius)


def _refocused(films: Tensor) -> Tensor:
    """Randomly blur the films, sharpen their edges, and change the contrast at the scales of ribs and of lungs."""
    films = _blurred(films, 0.1 + _sometimes(films, 0.3, 0.2, 1.4))
    for (narrow, wide), (least, most) in _UNSHARP_MASKS:
        detail = films - _blurred(films, _uniform(films, narrow, wide))
        films = films + detail * _sometimes(films, 0.35, least, most)
    return films


def _blurred(films: Tensor, sigmas: Tensor) -> Tensor:
    """Blur each film with its own Gaussian. The sigmas are in pixels of a film that is 384 wide."""
    places = torch.arange(films.shape[-1], device=films.device) * 384 / films.shape[-1]
    weights = ((places[:, None] - places) ** 2 / (-2 * sigmas**2)).clamp(min=-30).softmax(dim=3)
    return weights @ films @ weights.mT


def _toned(films: Tensor) -> Tensor:
    """Apply uneven exposure, a window that clips a little, and a tone curve."""
    exposure = functional.interpolate(
        films.new_empty(len(films), 1, 3, 3).normal_(), films.shape[-1], mode="bilinear", align_corners=True
    )
    films = _stretched(films + exposure * _sometimes(films, 0.4, 0, 0.04))
    black, white = _sometimes(films, 0.3, 0, 0.12), 1 - _sometimes(films, 0.3, 0, 0.1)
    films = ((films - black) / (white - black)).clamp(0, 1) ** _uniform(films, -0.5, 0.5).exp()
    return films.lerp(films**2 * (3 - 2 * films), _sometimes(films, 0.5, -0.6, 0.8))
