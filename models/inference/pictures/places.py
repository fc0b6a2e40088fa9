"""Locating a finding: its regions and its side, from the attention with which the network scored it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from models.inference.pictures.borders import Crop
from models.inference.pictures.grids import Cell, touching

Rectangle = tuple[float, float, float, float]
"""Left, top, right and bottom."""
Side = Literal["left", "right"]
"""The patient's side. `right` is on the left of an upright film."""

MAX_REGIONS = 3
_IN_REGION = 0.35
"""A cell belongs to a region if it has at least this share of the highest attention."""
_WORTH_NAMING = 0.3
"""A second or third region is kept if it has at least this share of the first one's attention."""
_ONE_SIDED = 0.8
"""The share of the attention that one side needs for it to be named."""
_MIDLINE = 0.05
"""A region nearer than this share of the width to the middle of the film has no side."""


@dataclass(frozen=True)
class Place:
    """Where a finding is on a picture."""

    regions: tuple[Rectangle, ...]
    """Strongest first, in pixels of the picture."""
    side: Side | None
    """None if the finding is not clearly on one side."""


def place_of(attention: NDArray[np.float32], crop: Crop) -> Place:
    """Return the place of a finding. `attention` is a grid that covers the part `crop` of the picture."""
    groups = [_weighed(attention, cells) for cells in touching(attention >= _IN_REGION * attention.max())]
    groups.sort(key=lambda group: (-group[0], group[1]))
    shares = [region for weight, region in groups[:MAX_REGIONS] if weight >= _WORTH_NAMING * groups[0][0]]
    rows, columns = crop
    left, top = columns.start, rows.start
    width, height = columns.stop - left, rows.stop - top
    origin, size = (left, top, left, top), (width, height, width, height)
    regions = tuple(tuple((np.multiply(region, size) + origin).tolist()) for region in shares)
    return Place(regions, _side(attention, shares))


def centre_of(region: Rectangle) -> tuple[float, float]:
    """Return the x and y of a rectangle's centre."""
    left, top, right, bottom = region
    return (left + right) / 2, (top + bottom) / 2


def side_at(across: float) -> Side:
    """Return the patient's side at a position across an upright film, from 0 (left edge) to 1 (right edge)."""
    return "right" if across < 0.5 else "left"


def _weighed(attention: NDArray[np.float32], cells: list[Cell]) -> tuple[float, Rectangle]:
    """Return the cells' total attention, and a rectangle with the same centre and spread, in shares of the grid."""
    weights = np.array([attention[cell] for cell in cells], float)
    centres = np.array(cells) + 0.5
    middle = np.average(centres, axis=0, weights=weights)
    # Attention is spread evenly within a cell, which adds a variance of 1/12.
    variance = np.average((centres - middle) ** 2, axis=0, weights=weights) + 1 / 12
    reach = np.sqrt(3 * variance) + 0.25  # Half the width of an even spread with that variance, and a margin.
    (top, left), (bottom, right) = (np.array([middle - reach, middle + reach]) / attention.shape).clip(0, 1).tolist()
    return float(weights.sum()), (left, top, right, bottom)


def _side(attention: NDArray[np.float32], regions: list[Rectangle]) -> Side | None:
    """Return the side that holds every region and most of the attention, or None if there is no such side."""
    across = [centre_of(region)[0] for region in regions]
    if len(set(map(side_at, across))) > 1 or abs(across[0] - 0.5) < _MIDLINE:
        return None
    side, middle = side_at(across[0]), attention.shape[1] // 2
    own = attention[:, :middle] if side == "right" else attention[:, -middle:]
    return side if own.sum() >= _ONE_SIDED * attention.sum() else None
