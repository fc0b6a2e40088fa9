"""Reading a slide field by field, in memory that holds a few batches of them."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from models import progress
from models.bundle.manifest import ConnectedArea, ConnectedMean, Label, StudyRule, reaches
from models.inference.classifier import Classifier
from models.inference.frames import from_log_odds, log_odds, lowest_deciding
from models.inference.pictures.grids import Cell, touching
from models.inference.pictures.preprocessing import Pixels

MAX_FIELDS = 100_000
MIN_READ_SHARE = 0.5
"""The share of the fields of tissue that must pass the suitability check, or the whole slide is declined."""
_OVERVIEW_SIDE = 1024
_MIN_TISSUE = 0.25
"""The share of a field that must be stained for it to count as tissue."""

Cut = Callable[[int, int, int, int], Pixels]
"""A function that gives the pixels of a slide for a top, a left, a height and a width."""


@dataclass(frozen=True)
class Grid:
    """Fields that cover a picture. They overlap a little, so that none hangs over its edge."""

    shape: Cell
    field_shape: Cell

    @property
    def counts(self) -> Cell:
        """The number of rows and of columns of fields."""
        return math.ceil(self.shape[0] / self.field_shape[0]), math.ceil(self.shape[1] / self.field_shape[1])

    def corner(self, cell: Cell) -> Cell:
        """The top left pixel of a field."""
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


def slide_score(values: NDArray[np.float64], rule: StudyRule | None, label: Label) -> float:
    """The score of a slide, from the grid of its fields' scores. Fields that were not read are negative or NaN."""
    if not isinstance(rule, ConnectedMean):
        return _reached_by_area(values, rule)
    mean = highest_mean(values, rule.extent)
    if mean is None or rule.needed(int((values >= 0).sum())) < rule.extent:
        return _reached_by_area(values, rule.counted)
    return float(rule.rescaled(mean, label))


def highest_mean(values: NDArray[np.float64], fields: int) -> float | None:
    """The highest mean, by log odds, of so many connected fields. None if no piece of tissue has so many."""
    highest = max(means.max() for _, means in _means_by_shape(values, fields))
    return float(from_log_odds(highest)) if np.isfinite(highest) else None


def deciding_fields(values: NDArray[np.float64], rule: ConnectedMean, label: Label, error: float) -> list[Cell]:
    """The fields to read again in float32, since an `error` in their log odds could change the slide's score."""
    if (highest := highest_mean(values, rule.extent)) is None:
        return []
    lowest = lowest_deciding(log_odds(highest), rule, label, error)
    cells = {
        (row + down, column + across)
        for shape, means in _means_by_shape(values, rule.extent)
        for row, column in np.argwhere(means >= lowest).tolist()
        for down, across in shape
    }
    return sorted(cells)


def _means_by_shape(values: NDArray[np.float64], fields: int) -> Iterator[tuple[tuple[Cell, ...], NDArray[np.float64]]]:
    """Each shape of so many fields, with its mean log odds at each place. That is minus infinity off the tissue."""
    odds = np.pad(np.where(values >= 0, log_odds(values), -np.inf), (0, fields), constant_values=-np.inf)
    rows, columns = values.shape
    for shape in _shapes(fields):
        yield shape, np.sum([odds[top : top + rows, left : left + columns] for top, left in shape], axis=0) / fields


@cache
def _shapes(fields: int) -> set[tuple[Cell, ...]]:
    """Every shape of so many fields that are joined by their sides, moved into the top left corner."""
    if fields == 1:
        return {((0, 0),)}
    shapes = set()
    for smaller in _shapes(fields - 1):
        for added in {cell for one in smaller for cell in _beside(*one)}.difference(smaller):
            cells = sorted([*smaller, added])
            top, left = map(min, zip(*cells, strict=True))
            shapes.add(tuple((row - top, column - left) for row, column in cells))
    return shapes


def _beside(row: int, column: int) -> tuple[Cell, ...]:
    return (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)


def _reached_by_area(values: NDArray[np.float64], rule: StudyRule | None) -> float:
    """The highest score that a connected area of the rule's size reaches in every field.

    If the tissue is in smaller pieces than that, its largest piece counts.
    """
    read = np.argwhere(values >= 0).tolist()
    needed = rule.needed(len(read)) if isinstance(rule, ConnectedArea) else 1
    area_of: dict[Cell, set[Cell]] = {}
    largest, score = 0, math.nan
    # Fields are added from the highest score down, and joined to their neighbours, until an area is large enough.
    for row, column in sorted(read, key=lambda cell: -values[cell[0], cell[1]]):
        area = {(row, column)}
        for neighbour in _beside(row, column):
            area.update(area_of.get(neighbour, ()))
        area_of.update(dict.fromkeys(area, area))
        if len(area) > largest:
            largest, score = len(area), float(values[row, column])
        if largest >= needed:
            break
    return score


@dataclass
class TileScan:
    """The score of every field of a slide."""

    grid: Grid
    input_sha256: str = ""
    """The digest of all that the network was given."""
    overview: Pixels = field(init=False)
    """A few pixels of each field."""
    values: NDArray[np.float64] = field(init=False)
    """Each field's score: -1 if it failed the suitability check, and NaN if it is not tissue."""

    @classmethod
    def run(cls, classifier: Classifier, grid: Grid, cut: Cut) -> "TileScan":
        """Read each field of the grid that holds tissue."""
        scan, digest = cls(grid), hashlib.sha256()
        scan.values = np.full(grid.counts, np.nan)
        for cell, _, prediction in classifier.read_each(scan._tissue(cut)):
            digest.update(f"{cell}{prediction.input_sha256}".encode())
            scan.values[cell] = -1 if prediction.refusal else prediction.scores[0]
        scan.input_sha256 = digest.hexdigest()
        return scan

    def settle(self, classifier: Classifier, cut: Cut) -> None:
        """If rounding could change the slide's score, read the fields that decide it again in float32."""
        manifest, grid = classifier.manifest, self.grid
        if classifier.precision == "float32" or not isinstance(rule := manifest.study_rule, ConnectedMean):
            return
        cells = deciding_fields(self.values, rule, manifest.labels[0], manifest.logit_error)
        fields = ((cell, cut(*grid.corner(cell), *grid.field_shape)) for cell in cells)
        for cell, _, prediction in classifier.at("float32").read_each(fields):
            self.values[cell] = prediction.scores[0]

    @property
    def tissue(self) -> int:
        """The number of fields that hold tissue."""
        return int(np.isfinite(self.values).sum())

    @property
    def read(self) -> int:
        """The number of fields that passed the suitability check."""
        return int((self.values >= 0).sum())

    def patches(self, threshold: float) -> list[Patch]:
        """The groups of touching fields that reach the threshold, the largest first."""
        patches = []
        for cells in touching(reaches(self.values, threshold)):
            tops, lefts = zip(*map(self.grid.corner, cells), strict=True)
            height, width = self.grid.field_shape
            box = (min(tops), min(lefts), max(tops) + height, max(lefts) + width)
            patches.append(Patch(len(cells), max(float(self.values[cell]) for cell in cells), box))
        return sorted(patches, key=lambda patch: (-patch.fields, -patch.score, patch.box))

    def _tissue(self, cut: Cut) -> Iterator[tuple[Cell, Pixels]]:
        """Each field that holds tissue. It also fills in the overview.

        Both stains absorb green, and glass does not. Some scanners fill what they skipped with black.
        """
        grid, side = self.grid, math.ceil(_OVERVIEW_SIDE / max(self.grid.counts))
        self.overview = np.empty((grid.counts[0] * side, grid.counts[1] * side, 3), np.uint8)
        shown = np.ix_(*(np.linspace(0, length, side, endpoint=False, dtype=int) for length in grid.field_shape))
        step = max(min(grid.field_shape) // 56, 1)
        cells = product(*map(range, grid.counts))
        for row, column in progress.tracked(cells, "Reading fields", math.prod(grid.counts)):
            pixels = cut(*grid.corner((row, column)), *grid.field_shape)
            self.overview[row * side : (row + 1) * side, column * side : (column + 1) * side] = pixels[shown]
            sample = pixels[::step, ::step]
            if ((sample[..., 1] < 205) & (sample.max(axis=2) > 12)).mean() >= _MIN_TISSUE:
                yield (row, column), pixels
