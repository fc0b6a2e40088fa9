"""Where a finding is: regions and a side, from the attention by which the network scored it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from models.inference.pictures.borders import Frame
from models.inference.pictures.grids import Cell, touching

Rectangle = tuple[float, float, float, float]
"""Left, top, right and bottom."""
Side = Literal["left", "right"]
"""The patient's, so `right` is on the left of an upright film."""

MAX_REGIONS = 3
_IN_REGION = 0.35
"""A cell belongs to a region if it has this share of the highest attention."""
_WORTH_NAMING = 0.3
"""A further region needs this share of the first one's attention."""
_ONE_SIDED = 0.8
"""The share of the attention that one side needs for it to be named."""
_MIDLINE = 0.05
"""A region nearer than this share of the width to the middle of the film has no side."""


@dataclass(frozen=True)
class Place:
    regions: tuple[Rectangle, ...]
    """Strongest first, in pixels of the picture."""
    side: Side | None


def place_of(attention: NDArray[np.float32], frame: Frame) -> Place:
    """`attention` is a grid over that frame of the picture."""
    groups = [_weighed(attention, cells) for cells in touching(attention >= _IN_REGION * attention.max())]
    groups.sort(key=lambda group: (-group[0], group[1]))
    shares = [region for weight, region in groups[:MAX_REGIONS] if weight >= _WORTH_NAMING * groups[0][0]]
    rows, columns = frame
    origin, size = (columns.start, rows.start) * 2, (columns.stop - columns.start, rows.stop - rows.start) * 2
    regions = tuple(tuple((np.multiply(region, size) + origin).tolist()) for region in shares)
    return Place(regions, _side(attention, shares))


def centre_of(region: Rectangle) -> tuple[float, float]:
    left, top, right, bottom = region
    return (left + right) / 2, (top + bottom) / 2


def side_at(across: float) -> Side:
    """The side that lies at this share of an upright film's width."""
    return "right" if across < 0.5 else "left"


def _weighed(attention: NDArray[np.float32], cells: list[Cell]) -> tuple[float, Rectangle]:
    """The cells' attention, and the rectangle that has its centre and spread, in shares of the grid."""
    weights, centres = np.array([attention[cell] for cell in cells], float), np.array(cells) + 0.5
    middle = np.average(centres, axis=0, weights=weights)
    variance = np.average((centres - middle) ** 2, axis=0, weights=weights) + 1 / 12  # A cell's own is a twelfth.
    reach = np.sqrt(3 * variance) + 0.25
    (top, left), (bottom, right) = (np.array([middle - reach, middle + reach]) / attention.shape).clip(0, 1).tolist()
    return float(weights.sum()), (left, top, right, bottom)


def _side(attention: NDArray[np.float32], regions: list[Rectangle]) -> Side | None:
    """None unless every region and most of the attention are on one side."""
    across = [centre_of(region)[0] for region in regions]
    if len(set(map(side_at, across))) > 1 or abs(across[0] - 0.5) < _MIDLINE:
        return None
    side, middle = side_at(across[0]), attention.shape[1] // 2
    own = attention[:, :middle] if side == "right" else attention[:, -middle:]
    return side if own.sum() >= _ONE_SIDED * attention.sum() else None
