"""Connected components of a grid."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

Cell = tuple[int, int]
"""Row and column."""


def touching(chosen: NDArray[np.bool_]) -> Iterator[list[Cell]]:
    """Yield each group of chosen cells that touch one another at a side or a corner."""
    unvisited = {(row, column) for row, column in np.argwhere(chosen).tolist()}
    while unvisited:
        cells = [unvisited.pop()]
        for row, column in cells:
            neighbours = unvisited.intersection(product(range(row - 1, row + 2), range(column - 1, column + 2)))
            unvisited -= neighbours
            cells += neighbours
        yield cells
