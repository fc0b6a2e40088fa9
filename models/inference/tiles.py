"""Reading a slide field by field, in memory that holds a few batches of them."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from numpy.typing import NDArray

from models.bundle.manifest import reaches
from models.inference.classifier import Classifier
from models.inference.pictures.grids import Cell, touching
from models.inference.pictures.preprocessing import Pixels

MAX_FIELDS = 100_000
MIN_READ_SHARE = 0.5
"""Of the fields of tissue. With fewer, the slide as a whole is not what the model knows."""
_OVERVIEW_SIDE = 1024
_MIN_TISSUE = 0.25

Cut = Callable[[int, int, int, int], Pixels]
"""From top, left, height and width to those pixels."""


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
class TileScan:
    grid: Grid
    input_sha256: str = ""
    overview: Pixels = field(init=False)
    """A few pixels of each field."""
    values: NDArray[np.float64] = field(init=False)
    """Each field's score: -1 if it failed the check, and NaN if it is not tissue."""

    @classmethod
    def run(cls, reader: Classifier, grid: Grid, cut: Cut) -> "TileScan":
        survey, digest = cls(grid), hashlib.sha256()
        survey.values = np.full(grid.counts, np.nan)
        for cell, _, verdict in reader.read_each(survey._tissue(cut)):
            digest.update(f"{cell}{verdict.input_sha256}".encode())
            survey.values[cell] = -1 if verdict.refusal else verdict.scores[0]
        survey.input_sha256 = digest.hexdigest()
        return survey

    @property
    def tissue(self) -> int:
        return int(np.isfinite(self.values).sum())

    @property
    def read(self) -> int:
        return int((self.values >= 0).sum())

    def patches(self, threshold: float) -> list[Patch]:
        """The largest first."""
        patches = []
        for cells in touching(reaches(self.values, threshold)):
            tops, lefts = zip(*map(self.grid.corner, cells), strict=True)
            height, width = self.grid.field_shape
            box = (min(tops), min(lefts), max(tops) + height, max(lefts) + width)
            patches.append(Patch(len(cells), max(float(self.values[cell]) for cell in cells), box))
        return sorted(patches, key=lambda patch: (-patch.fields, -patch.score, patch.box))

    def _tissue(self, cut: Cut) -> Iterator[tuple[Cell, Pixels]]:
        """Both stains absorb green, and glass does not. Some scanners fill what they skipped with black."""
        grid, side = self.grid, math.ceil(_OVERVIEW_SIDE / max(self.grid.counts))
        self.overview = np.empty((grid.counts[0] * side, grid.counts[1] * side, 3), np.uint8)
        shown = np.ix_(*(np.linspace(0, length, side, endpoint=False, dtype=int) for length in grid.field_shape))
        step = max(min(grid.field_shape) // 56, 1)
        for row, column in product(*map(range, grid.counts)):
            pixels = cut(*grid.corner((row, column)), *grid.field_shape)
            self.overview[row * side : (row + 1) * side, column * side : (column + 1) * side] = pixels[shown]
            sample = pixels[::step, ::step]
            if ((sample[..., 1] < 205) & (sample.max(axis=2) > 12)).mean() >= _MIN_TISSUE:
                yield (row, column), pixels
