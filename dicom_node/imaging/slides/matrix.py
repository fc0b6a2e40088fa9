"""One level of a slide as a single picture, of which any rectangle can be cut."""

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
from dicom_node.imaging.slides.frames import Frames
from dicom_node.imaging.slides.levels import Level

_CACHE_BYTES, _CACHE_ROWS = 256 * 2**20, 10
"""A frame is needed again only by the next row of fields."""
_Corner = tuple[int, int]


class Matrix:
    """Of several optical paths the first is read, and of several focal planes the middle one."""

    def __init__(self, level: Level, paths: Sequence[Path]) -> None:
        with decoding():
            parts = sorted(map(Frames, paths), key=lambda part: (part.offset or 0, part.instance_number))
        self.surely_whole = check_whole(level, parts)
        self._cell = (max(part.shape[0] for part in parts), max(part.shape[1] for part in parts))
        wanted = _CACHE_ROWS * math.ceil(level.columns / self._cell[1])
        self._decode = lru_cache(max(min(wanted, _CACHE_BYTES // (4 * math.prod(self._cell))), 4))(Frames.decode)
        optical_path = parts[0].places[0].optical_path
        stacks: dict[_Corner, list[tuple[float, int, int]]] = defaultdict(list)
        for number, part in enumerate(parts):
            for index, place in enumerate(part.places):
                if place.optical_path == optical_path:
                    stacks[place.top, place.left].append((part.depth + place.depth, number, index))
        self._frames: dict[_Corner, list[tuple[_Corner, Frames, int]]] = defaultdict(list)
        for corner, stack in stacks.items():
            _, number, index = sorted(stack)[len(stack) // 2]
            for cell in self._cells(*corner, *parts[number].shape):
                self._frames[cell].append((corner, parts[number], index))

    def cut(self, top: int, left: int, height: int, width: int) -> NDArray[np.uint8]:
        """Rows x columns x RGB. Where a sparse slide has no frame, it is white."""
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
        rows, columns = self._cell
        return product(
            range(top // rows, (top + height - 1) // rows + 1),
            range(left // columns, (left + width - 1) // columns + 1),
        )
