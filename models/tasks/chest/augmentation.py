"""Random changes that another room, detector or archive could make to a film, for a whole batch at once.

Each function takes and gives films x 1 x side x side, on any device, and draws from torch's generator.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional


def varied(films: Tensor, mirror: bool = True) -> tuple[Tensor, Tensor]:
    """The changed films, and where each of their pixels came from, as films x side x side x 2 from -1 to 1."""
    origins = _random_origins(films, mirror)
    moved = functional.grid_sample(_stretched(films), origins, "bicubic", "border", align_corners=False)
    changed = _toned(_refocused(moved))
    changed = torch.where(_outside(origins), _sometimes(films, 0.3, 0, 1), changed)
    return changed + torch.randn_like(films) * _sometimes(films, 0.5, 0, 0.03), origins


def inside_boxes(origins: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """Films x nodes x cells x cells: how much of each cell of a varied film lies in each node's box."""
    x, y = ((origins[:, None, 1::3, 1::3] + 1) / 2).unbind(dim=4)
    left, top, right, bottom = boxes[:, :, None, None].unbind(dim=4)
    inside = (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
    return functional.adaptive_avg_pool2d(inside.float(), cells)


def standardised(films: Tensor) -> Tensor:
    spread, mean = torch.std_mean(films, dim=(1, 2, 3), correction=0, keepdim=True)
    return (films - mean) / spread.clamp(min=1e-6)


def _uniform(films: Tensor, low: float, high: float) -> Tensor:
    """One number for each film."""
    return films.new_empty(len(films), 1, 1, 1).uniform_(low, high)


def _sometimes(films: Tensor, share: float, low: float, high: float) -> Tensor:
    """Like `_uniform` for that share of the films, and 0 for the rest."""
    return _uniform(films, low, high) * (_uniform(films, 0, 1) < share)


def _stretched(films: Tensor) -> Tensor:
    black, white = films.amin(dim=(2, 3), keepdim=True), films.amax(dim=(2, 3), keepdim=True)
    return (films - black) / (white - black).clamp(min=1e-6)


def _random_origins(films: Tensor, mirror: bool) -> Tensor:
    """Position, size, shape and tilt. Some films shrink inside a border and, with `mirror`, half are mirrored."""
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
    """What lies beyond the film and, on a few films, beyond a round shutter."""
    x, y = origins[:, None].unbind(dim=4)
    radius = 2 - _sometimes(x, 0.08, 0.7, 0.95)
    return (x.abs() > 1) | (y.abs() > 1) | (x.hypot(y) > radius)


def _refocused(films: Tensor) -> Tensor:
    """Lower resolution, sharper edges, and more or less contrast at the scale of ribs and of lungs."""
    films = _blurred(films, 0.1 + _sometimes(films, 0.3, 0.2, 1.4))
    for (narrow, wide), (least, most) in {(0.7, 2.5): (0, 1.5), (4, 10): (-0.15, 1), (20, 45): (-0.15, 0.8)}.items():
        detail = films - _blurred(films, _uniform(films, narrow, wide))
        films = films + detail * _sometimes(films, 0.35, least, most)
    return films


def _blurred(films: Tensor, sigmas: Tensor) -> Tensor:
    """By a Gaussian for each film, whose width is in pixels of a film of 384."""
    places = torch.arange(films.shape[-1], device=films.device) * 384 / films.shape[-1]
    weights = ((places[:, None] - places) ** 2 / (-2 * sigmas**2)).clamp(min=-30).softmax(dim=3)
    return weights @ films @ weights.mT


def _toned(films: Tensor) -> Tensor:
    """Uneven exposure, a window that clips a little, and a tone curve."""
    exposure = functional.interpolate(
        films.new_empty(len(films), 1, 3, 3).normal_(), films.shape[-1], mode="bilinear", align_corners=True
    )
    films = _stretched(films + exposure * _sometimes(films, 0.4, 0, 0.04))
    black, white = _sometimes(films, 0.3, 0, 0.12), 1 - _sometimes(films, 0.3, 0, 0.1)
    films = ((films - black) / (white - black)).clamp(0, 1) ** _uniform(films, -0.5, 0.5).exp()
    return films.lerp(films**2 * (3 - 2 * films), _sometimes(films, 0.5, -0.6, 0.8))
