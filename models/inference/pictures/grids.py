"""Cells of a grid that belong together."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

Cell = tuple[int, int]
"""Row and column."""


def touching(chosen: NDArray[np.bool_]) -> Iterator[list[Cell]]:
    """Each group of chosen cells that touch, at a side or a corner."""
    left = {(row, column) for row, column in np.argwhere(chosen).tolist()}
    while left:
        cells = [left.pop()]
        for row, column in cells:
            neighbours = left.intersection(product(range(row - 1, row + 2), range(column - 1, column + 2)))
            left -= neighbours
            cells += neighbours
        yield cells
