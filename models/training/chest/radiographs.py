"""The images that the suitability head learns to decline: other radiographs, and spoiled frontal films."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from models.data.examples import Example
from models.data.sources import read_examples
from models.inference.pictures.preprocessing import Picture

log = logging.getLogger(__name__)

SUITABLE = "suitable"
KINDS = {
    "child": "a child's chest",
    "lateral": "a lateral view",
    "other": "other anatomy or another kind of image",
    "turned": "a film on its side or upside down",
    "negative": "a negative",
    "partial": "only a part of a chest",
}
"""Each kind of unsuitable image, with the words that a refusal uses for it."""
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
    """Read a source of radiographs. Each has one label: a key of `KINDS`, or `SUITABLE`.

    A kind with very few images can have none in the training split. That gets a warning.
    """
    radiographs = read_examples([source], _CLASSES)
    for kind, words in KINDS.items():
        splits = {one.split for one in radiographs if kind in one.labels}
        if splits and "train" not in splits:
            log.warning("the suitability check will not learn %s: no such image is in the training split", words)
    return radiographs


def _part(length: int, rng: np.random.Generator) -> int:
    """Draw a length of about half the given one."""
    return round(length * rng.uniform(0.42, 0.6))


def _one_lung(film: Picture, rng: np.random.Generator) -> Picture:
    columns = _part(film.shape[1], rng)
    return film[:, :columns] if rng.random() < 0.5 else film[:, -columns:]


def _lower_half(film: Picture, rng: np.random.Generator) -> Picture:
    return film[-_part(len(film), rng) :]


def _upper_part(film: Picture, rng: np.random.Generator) -> Picture:
    """Keep the top of a film. It is less than half, since on many bedside films the lungs end at the middle."""
    return film[: round(0.7 * _part(len(film), rng))]


def _middle(film: Picture, rng: np.random.Generator) -> Picture:
    rows, columns = (_part(length, rng) for length in film.shape)
    top = rng.integers(film.shape[0] - rows)
    left = rng.integers(film.shape[1] - columns)
    return film[top : top + rows, left : left + columns]


SPOILS: tuple[tuple[str, Callable[[Picture, np.random.Generator], Picture], int], ...] = (
    ("partial", _one_lung, 160),
    ("partial", _lower_half, 60),
    ("partial", _upper_part, 40),
    ("partial", _middle, 80),
    ("turned", lambda film, rng: np.rot90(film, int(rng.integers(1, 4))), 180),
    ("negative", lambda film, _: 1 - film, 120),
)
"""The ways of spoiling a frontal film: the kind that results, the function, and the number of films to spoil.

Mirroring is not among them, since a heart can be on the right.
"""
