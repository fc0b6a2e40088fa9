"""Training fields of every width that the model reads, from sources whose images have different widths.

A source of narrow tiles may be the only one that shows stroma or lymphocytes. Its tiles are therefore joined into
wide fields, or the model would never see those tissues at the scale at which it reads slides.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from models.data.augmentation import cropped
from models.data.examples import NO_FINDING, Example, Loader
from models.inference.pictures.preprocessing import Picture, resize
from models.inference.pictures.scale import NARROWEST
from models.training.binary.sampling import BalancedSampler

_MIXED_SHARE = 0.35
"""The share of the wide fields in which other tissue covers a part."""
_LEAST_KEPT = 0.55
"""The least share of a mixed field's height, and of its width, that keeps its own tissue."""


class FieldMaker:
    """Makes a field of random width that has the label of a given image."""

    def __init__(
        self, examples: Sequence[Example], load: Loader, widths: Mapping[str, float], field_microns: float, side: int
    ) -> None:
        """`widths` gives the width of the images of each source, in microns."""
        self._load, self._widths, self._field_microns, self._side = load, widths, field_microns, side
        self._without_finding = BalancedSampler([one for one in examples if NO_FINDING in one.labels], 0)
        self._alike: dict[tuple[object, ...], list[Example]] = defaultdict(list)
        for example in examples:
            self._alike[_tissue(example)].append(example)

    def field(self, example: Example, rng: np.random.Generator) -> Picture:
        """A square field with the example's label. Some hold other tissue too, as the fields of a slide do."""
        own_microns = self._widths[example.source]
        if self._is_tile(example) and rng.random() < 0.45:
            return self._of_one_tissue(example, own_microns * rng.uniform(0.85, 1), rng)
        if rng.random() < 0.25:
            return self._of_one_tissue(example, self._field_microns * NARROWEST ** rng.random(), rng)
        microns = self._field_microns * rng.uniform(0.8, 1)
        field = self._of_one_tissue(example, microns, rng)
        if rng.random() < _MIXED_SHARE:
            below, beside = self._without_finding.draw(2, rng)
            rows, columns = (round(self._side * rng.uniform(_LEAST_KEPT, 1)) for _ in range(2))
            field[rows:] = self._of_one_tissue(below, microns, rng)[rows:]
            field[:, columns:] = self._of_one_tissue(beside, microns, rng)[:, columns:]
        return field

    def _is_tile(self, example: Example) -> bool:
        return self._widths[example.source] < self._field_microns / 2

    def _of_one_tissue(self, example: Example, microns: float, rng: np.random.Generator) -> Picture:
        """A part of the image or, if the image is too narrow, of a mosaic of it and others like it."""
        images_across = microns / self._widths[example.source]
        count = math.ceil(images_across)
        picture = self._load(example.file) if count == 1 else self._mosaic(example, count, rng)
        return resize(cropped(picture, images_across / count, rng), self._side)

    def _mosaic(self, example: Example, count: int, rng: np.random.Generator) -> Picture:
        """`count` x `count` images of the same class and patient, each turned at random."""
        alike = self._alike[_tissue(example)]
        chosen = [example, *(alike[index] for index in rng.integers(len(alike), size=count**2 - 1))]
        pictures = [self._load(one.file) for one in chosen]
        side = len(pictures[0])
        squares = [one if one.shape[:2] == (side, side) else resize(one, side) for one in pictures]
        tiles = [np.rot90(square, int(rng.integers(4))) for square in squares]
        return np.vstack([np.hstack(tiles[row * count : (row + 1) * count]) for row in range(count)])


def _tissue(example: Example) -> tuple[object, ...]:
    """What images share if they show the same tissue of the same patient."""
    return example.source, example.group, example.classes
