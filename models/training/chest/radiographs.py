"""What the suitability head learns to tell from an adult's frontal film: other radiographs, and spoiled frontals."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from models.data.examples import Example
from models.data.sources import read_examples
from models.inference.pictures.preprocessing import Picture

SUITABLE = "suitable"
KINDS = {
    "child": "a child's chest",
    "lateral": "a lateral view",
    "other": "other anatomy or another kind of image",
    "turned": "a film on its side or upside down",
    "negative": "a negative",
    "partial": "only a part of a chest",
}
"""Each with the words that a refusal has for it."""
_CLASSES = {
    "adult_frontal_chest": SUITABLE,
    "frontal_chest_any_age": None,
    "child_chest": "child",
    "lateral_chest": "lateral",
    "other_radiograph": "other",
    "other_modality": "other",
    "spine": "other",
}


def read_radiographs(source: Path) -> list[Example]:
    """Each has one label: a kind, or `SUITABLE`."""
    return read_examples([source], _CLASSES)


def _part(length: int, rng: np.random.Generator) -> int:
    return round(length * rng.uniform(0.42, 0.6))


def _one_lung(film: Picture, rng: np.random.Generator) -> Picture:
    columns = _part(film.shape[1], rng)
    return film[:, :columns] if rng.random() < 0.5 else film[:, -columns:]


def _lower_half(film: Picture, rng: np.random.Generator) -> Picture:
    return film[-_part(len(film), rng) :]


def _upper_part(film: Picture, rng: np.random.Generator) -> Picture:
    """Less than half, since the lungs of many a bedside film end at the middle."""
    return film[: round(0.7 * _part(len(film), rng))]


def _middle(film: Picture, rng: np.random.Generator) -> Picture:
    rows, columns = (_part(length, rng) for length in film.shape)
    return film[rng.integers(film.shape[0] - rows) :, rng.integers(film.shape[1] - columns) :][:rows, :columns]


SPOILS: tuple[tuple[str, Callable[[Picture, np.random.Generator], Picture], int], ...] = (
    ("partial", _one_lung, 160),
    ("partial", _lower_half, 60),
    ("partial", _upper_part, 40),
    ("partial", _middle, 80),
    ("turned", lambda film, rng: np.rot90(film, int(rng.integers(1, 4))), 180),
    ("negative", lambda film, _: 1 - film, 120),
)
"""Each with its kind and its number of films. Mirroring is not among them, since a heart can be on the right."""
