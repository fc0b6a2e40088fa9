"""Reading a slide field by field, in memory that holds one batch of them."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from models.preprocessing import Picture, resize
from models.reader import Reader

MAX_FIELDS = 100_000
MIN_READ_SHARE = 0.5
"""Of the fields of tissue. With fewer, the slide as a whole is not what the model knows."""
_BATCH = 16
_MIN_TISSUE = 0.25

Cut = Callable[[int, int, int, int], NDArray[np.uint8]]
"""From top, left, height and width to those pixels."""
Cell = tuple[int, int]


@dataclass(frozen=True)
class Grid:
    """Fields that cover a picture. They overlap a little, so that none hangs over its edge."""

    shape: Cell
    field_shape: Cell

    @property
    def counts(self) -> Cell:
        return math.ceil(self.shape[0] / self.field_shape[0]), math.ceil(self.shape[1] / self.field_shape[1])

    def corner(self, cell: Cell) -> Cell:
        top, left = (
            round(index * (length - size) / max(count - 1, 1))
            for index, length, size, count in zip(cell, self.shape, self.field_shape, self.counts, strict=True)
        )
        return top, left


@dataclass(frozen=True)
class Patch:
    """Flagged fields that touch, and the rectangle around them in pixels."""

    fields: int
    score: float
    box: tuple[int, int, int, int]
    """Top, left, bottom, right."""


@dataclass
class Survey:
    grid: Grid
    tissue: int = 0
    scores: dict[Cell, float] = field(default_factory=dict)
    """Of the fields of tissue that passed the check of the pixels."""
    input_sha256: str = ""

    @classmethod
    def run(cls, reader: Reader, grid: Grid, cut: Cut) -> "Survey":
        survey, digest = cls(grid), hashlib.sha256()
        fields = _tissue(grid, cut, reader.manifest.preprocessing.side)
        while batch := dict(islice(fields, _BATCH)):
            survey.tissue += len(batch)
            for cell, verdict in zip(batch, reader.read_batch(list(batch.values())), strict=True):
                digest.update(f"{cell}{verdict.input_sha256}".encode())
                if verdict.refusal is None:
                    (survey.scores[cell],) = verdict.scores
        survey.input_sha256 = digest.hexdigest()
        return survey

    def patches(self, threshold: float) -> list[Patch]:
        """The largest first."""
        flagged = {cell for cell, score in self.scores.items() if score >= threshold}
        patches = []
        while flagged:
            cells = [flagged.pop()]
            for row, column in cells:
                touching = flagged.intersection(product(range(row - 1, row + 2), range(column - 1, column + 2)))
                flagged -= touching
                cells += touching
            tops, lefts = zip(*map(self.grid.corner, cells), strict=True)
            height, width = self.grid.field_shape
            box = (min(tops), min(lefts), max(tops) + height, max(lefts) + width)
            patches.append(Patch(len(cells), max(self.scores[cell] for cell in cells), box))
        return sorted(patches, key=lambda patch: (-patch.fields, -patch.score, patch.box))


def _tissue(grid: Grid, cut: Cut, side: int) -> Iterator[tuple[Cell, Picture]]:
    """Both stains absorb green, and glass does not. Some scanners fill what they skipped with black."""
    for cell in product(range(grid.counts[0]), range(grid.counts[1])):
        pixels = cut(*grid.corner(cell), *grid.field_shape)
        step = max(min(grid.field_shape) // 56, 1)
        sample = pixels[::step, ::step]
        if ((sample[..., 1] < 205) & (sample.max(axis=2) > 12)).mean() >= _MIN_TISSUE:
            yield cell, resize(pixels.astype(np.float32) / np.float32(255), side)
