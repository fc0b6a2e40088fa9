"""One labelled image, and what is asked of many."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from models.inference.pictures.preprocessing import Picture

NO_FINDING = "no_finding"
OTHER = "other"
"""Abnormal in a way that none of the model's findings names. Such an image is not a normal one."""
SPLITS = ("train", "val", "test")

Loader = Callable[[Traversable], Picture]
Vocabulary = Mapping[str, str | None]
"""From each class that a task knows to its label. None leaves the images of that class out."""


@dataclass(frozen=True)
class Box:
    """Where a reader marked a finding, in pixels of the picture."""

    label: str
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Example:
    source: str
    image: str
    file: Traversable
    classes: tuple[str, ...]
    """As the source names them."""
    labels: frozenset[str]
    group: str
    split: str
    boxes: tuple[Box, ...] = field(default=(), kw_only=True)


ExampleT = TypeVar("ExampleT", bound=Example)


def truth(examples: Sequence[Example], labels: Sequence[str]) -> NDArray[np.bool_]:
    """Examples x labels."""
    return np.array([[label in example.labels for label in labels] for example in examples], dtype=bool)


def normal(examples: Sequence[Example]) -> NDArray[np.bool_]:
    """Which examples show nothing abnormal at all."""
    return np.array([NO_FINDING in example.labels for example in examples], dtype=bool)


def by_source(examples: Sequence[ExampleT], *splits: str) -> list[list[ExampleT]]:
    """Data sets are measured apart: pooled, a model could score by telling them apart."""
    chosen = [example for example in examples if example.split in splits]
    sources = dict.fromkeys(example.source for example in chosen)
    return [[example for example in chosen if example.source == source] for source in sources]


def source_names(examples: Sequence[Example]) -> str:
    return " and ".join(dict.fromkeys(example.source for example in examples))
