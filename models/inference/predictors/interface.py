"""The interface of a predictor, and the prediction that it makes."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from models.inference.pictures.borders import Crop
from models.inference.pictures.places import Place, place_of
from models.inference.pictures.preprocessing import Picture
from models.inference.runtime.engines.interface import Shape


@dataclass(frozen=True)
class Prediction:
    """What a classifier makes of one picture."""

    scores: tuple[float, ...]
    """In the order of the manifest's labels. Where there is a refusal, they are for evaluation only."""
    refusal: str | None
    """Why the suitability check declines the picture, if it does."""
    distance: float
    """How far the picture is from the training images."""
    input_sha256: str
    """The digest of what the network was given."""
    crop: Crop
    """The part of the picture that the network was given. Heat maps and attention lie over that."""
    mirrored: bool = False
    """The heart seems to be on the wrong side, so left and right cannot be told."""
    attention: NDArray[np.float32] | None = field(default=None, compare=False)
    heat: Mapping[int, NDArray[np.float32]] = field(default_factory=dict, compare=False)
    """The heat maps, by the number of the label."""

    def place(self, column: int) -> Place | None:
        """Where the label of that number is, if the network pools by attention."""
        return None if self.attention is None else place_of(self.attention[column], self.crop)


Wanted = Callable[[Prediction], Collection[int]]
"""A function that gives the numbers of the labels for which a prediction is to have a heat map."""


class Predictor(ABC):
    """A bundle's network on a device, with its preprocessing and its suitability check.

    To load one is to test it: it raises `ModelError` unless it gives its manifest's known answer.
    """

    device_name: str
    precision = "float32"

    @property
    @abstractmethod
    def runtime(self) -> str:
        """The name of the library that runs the network."""

    @property
    @abstractmethod
    def batch_shapes(self) -> dict[str, Shape]:
        """The shape that every batch has, for each precision that is used."""

    @abstractmethod
    def at(self, precision: str) -> Self:
        """Return the same predictor in another precision, or in float32 if it cannot compute in that one."""

    @abstractmethod
    def predict(self, pictures: Sequence[Picture], screening: bool = False) -> list[Prediction]:
        """Score several pictures, with no heat maps.

        With `screening`, an unflagged score of the first label may be off by the whole of the manifest's `logit_error`.
        The caller must then read again, in float32, those pictures on which its result depends.
        """

    @abstractmethod
    def explain(self, picture: Picture, wanted: Wanted) -> Prediction:
        """Score one picture, and make those of the wanted heat maps that the network allows."""


def input_digest(prepared: NDArray[np.float32]) -> str:
    """Return the SHA-256 of a network's input."""
    return hashlib.sha256(np.ascontiguousarray(prepared).data).hexdigest()
