"""Reading any rectangle from one level of a slide."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dicom_node.errors import decoding
from dicom_node.imaging.slides.completeness import check_whole
from dicom_node.imaging.slides.frames import SlideInstance
from dicom_node.imaging.slides.levels import Level

_CACHE_BYTES, _CACHE_ROWS = 256 * 2**20, 10
"""The limits of the cache of decoded frames. A frame is needed again only by the next row of fields."""
_Corner = tuple[int, int]
_PlacedFrame = tuple[_Corner, SlideInstance, int]
"""A frame's top left pixel, its instance, and its index there."""


class Matrix:
    """The total pixel matrix of one level, which may be spread over several files.

    Of several optical paths the first is read, and of several focal planes the middle one. `surely_whole` is false if
    parts could be missing with nothing to show it.
    """

    def __init__(self, level: Level, paths: Sequence[Path]) -> None:
        with decoding():
            parts = sorted(map(SlideInstance, paths), key=lambda part: (part.offset or 0, part.instance_number))
        self.surely_whole = check_whole(level, parts)
        self._cell = (max(part.shape[0] for part in parts), max(part.shape[1] for part in parts))
        wanted = _CACHE_ROWS * math.ceil(level.columns / self._cell[1])
        affordable = _CACHE_BYTES // (4 * math.prod(self._cell))
        self._decode = lru_cache(max(min(wanted, affordable), 4))(SlideInstance.decode)
        self._frames: dict[_Corner, list[_PlacedFrame]] = defaultdict(list)
        for corner, part, index in _frames_to_read(parts):
            for cell in self._cells(*corner, *part.shape):
                self._frames[cell].append((corner, part, index))

    def cut(self, top: int, left: int, height: int, width: int) -> NDArray[np.uint8]:
        """Return a rectangle as rows x columns x RGB. It is white where a sparse slide has no frame."""
        picture = np.full((height, width, 3), 255, np.uint8)
        near = {frame for cell in self._cells(top, left, height, width) for frame in self._frames.get(cell, ())}
        for (row, column), part, index in sorted(near, key=lambda frame: frame[0]):
            y, x = row - top, column - left
            target = picture[max(y, 0) : max(y + part.shape[0], 0), max(x, 0) : max(x + part.shape[1], 0)]
            if target.size:
                with decoding():
                    frame = self._decode(part, part.stored(index))
                target[:] = frame[max(-y, 0) :, max(-x, 0) :][: target.shape[0], : target.shape[1]]
        return picture

    def _cells(self, top: int, left: int, height: int, width: int) -> Iterator[_Corner]:
        """Return the cells that a rectangle touches, in a grid of the frames' size. The frames are indexed by them."""
        rows, columns = self._cell
        return product(
            range(top // rows, (top + height - 1) // rows + 1),
            range(left // columns, (left + width - 1) // columns + 1),
        )


def _frames_to_read(parts: Sequence[SlideInstance]) -> Iterator[_PlacedFrame]:
    """Yield one frame for each position: that of the first optical path and the middle focal plane."""
    optical_path = parts[0].positions[0].optical_path
    stacks: dict[_Corner, list[tuple[float, int, int]]] = defaultdict(list)
    for number, part in enumerate(parts):
        for index, position in enumerate(part.positions):
            if position.optical_path == optical_path:
                stacks[position.top, position.left].append((part.depth + position.depth, number, index))
    for corner, stack in stacks.items():
        _, number, index = sorted(stack)[len(stack) // 2]
        yield corner, parts[number], index
