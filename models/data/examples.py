"""Labelled images, and simple queries over a list of them. Importing this loads no torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

NO_FINDING = "no_finding"
OTHER = "other"
"""The label of an abnormality that none of the model's findings names. Such an image does not count as normal."""
SPLITS = ("train", "val", "test")

SAMPLING_NOTES = {
    "weighted": "The figures allow for how these studies were drawn for review. The counts are of the judged studies.",
    "unknown": "The figures cannot allow for how these studies were chosen, and may not hold for the others. "
    "For figures that do, have readers judge studies on the console's Review page.",
}
"""What is said beside figures from readers' verdicts, for each value of `Figures.sampling`."""

Loader = Callable[[Traversable], NDArray[np.float32]]
"""A function that reads the picture in an image file."""
Vocabulary = Mapping[str, str | None]
"""A map from each class name that a task accepts to its label. A class that maps to None is left out."""


@dataclass(frozen=True)
class Box:
    """A bounding box that a person drew around a finding, in pixels of the picture."""

    label: str
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Sample:
    """How an image came to be judged, if it is one of a site's own studies that readers gave a verdict on."""

    weights: Mapping[str, float] = field(hash=False)
    """For each finding that was judged, how many studies the image stands for. The others are unknown."""
    representative: bool
    """False if it is not known how the studies were chosen. Every weight is then the same."""


@dataclass(frozen=True)
class Example:
    """One labelled image of a data set."""

    source: str
    """The name of the data set."""
    image: str
    """The image's name in that data set."""
    file: Traversable
    classes: tuple[str, ...]
    """The image's classes, in the data set's own words."""
    labels: frozenset[str]
    group: str
    """The patient, or the nearest thing that is known. A group is never in two splits."""
    split: str
    boxes: tuple[Box, ...] = field(default=(), kw_only=True)
    sample: Sample | None = field(default=None, kw_only=True)

    def weight(self, label: str) -> float:
        """How much the image counts in the figures of a finding."""
        return self.sample.weights.get(label, 0.0) if self.sample else 1.0


ExampleT = TypeVar("ExampleT", bound=Example)


def truth(examples: Sequence[Example], labels: Sequence[str]) -> NDArray[np.bool_]:
    """Return the ground truth, as a table of examples x labels."""
    return np.array([[label in example.labels for label in labels] for example in examples], dtype=bool)


def normal(examples: Sequence[Example]) -> NDArray[np.bool_]:
    """Return for each example whether it shows nothing abnormal at all."""
    return np.array([NO_FINDING in example.labels for example in examples], dtype=bool)


def by_source(examples: Sequence[ExampleT], *splits: str) -> list[list[ExampleT]]:
    """Return the examples of these splits, as one list for each source.

    Data sets are measured apart. If they were pooled, a model could score well just by telling them apart.
    """
    chosen = [example for example in examples if example.split in splits]
    sources = dict.fromkeys(example.source for example in chosen)
    return [[example for example in chosen if example.source == source] for source in sources]


def source_names(examples: Sequence[Example]) -> str:
    """Return the names of the examples' sources, as text for a message."""
    return " and ".join(dict.fromkeys(example.source for example in examples))
