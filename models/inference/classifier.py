"""A classifier, loaded and ready to read pictures. Shipped and imported bundles differ only in their predictor."""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import torch

from models.bundle.folders import Bundle
from models.bundle.manifest import Manifest
from models.errors import ModelError
from models.inference import threads
from models.inference.pictures.preprocessing import Picture, Pixels, from_pixels
from models.inference.predictors.imported import ImportedPredictor
from models.inference.predictors.interface import Prediction, Predictor
from models.inference.predictors.trained import TrainedPredictor
from models.inference.runtime.devices import images_at_once
from models.inference.threads.budget import IN_FLIGHT

__all__ = ["Classifier", "Prediction"]

Key = TypeVar("Key")

_BATCH, _BATCH_BYTES = 16, 16 * 2**20


class Classifier:
    """A bundle that scores pictures for findings, and checks that they are suitable."""

    heat_maps = False
    """Whether `read` makes heat maps."""
    disabled: tuple[str, ...] = ()
    """The bundle's findings that are left out. `manifest` and every prediction lack them."""

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device, precision: str = "float32") -> None:
        if not isinstance(bundle.manifest, Manifest):
            raise ModelError(f"{bundle.manifest.name} is not a classifier")
        self.bundle, self.manifest, self.device = bundle, bundle.manifest, device
        self.predictor: Predictor
        if self.manifest.imported:
            self.predictor = ImportedPredictor(bundle, backbone, device)
        else:
            self.predictor = TrainedPredictor(bundle, backbone, device, precision)
        self._columns = list(range(len(self.manifest.labels)))
        """For each label of `manifest`, its number in the predictor's scores."""

    @property
    def device_name(self) -> str:
        """The name of the device that computes the scores."""
        return self.predictor.device_name

    @property
    def precision(self) -> str:
        """The precision that the scores are computed in."""
        return self.predictor.precision

    @property
    def at_once(self) -> int:
        """How many threads should call `read` side by side, to keep the device busy."""
        return images_at_once(self.device)

    def at(self, precision: str) -> Self:
        """Return the same model in another precision, or in float32 if it cannot compute in that one."""
        other = copy.copy(self)
        other.predictor = self.predictor.at(precision)
        return other

    def without(self, names: Collection[str]) -> Self:
        """Return the same model with these findings left out. A name that it lacks is ignored."""
        labels = self.manifest.labels
        kept = [number for number, label in enumerate(labels) if label.name not in names]
        if not kept:
            raise ModelError(f"every finding of {self.manifest.name} is disabled")
        other = copy.copy(self)
        other.manifest = self.manifest.model_copy(update={"labels": tuple(labels[number] for number in kept)})
        other.disabled = (*self.disabled, *(label.name for label in labels if label.name in names))
        other._columns = [self._columns[number] for number in kept]
        return other

    def read(self, picture: Picture, explain: Collection[int] = ()) -> Prediction:
        """Score one picture.

        With `heat_maps`, the prediction has a map for each label number in `explain`, or else for each flagged label.
        An imported network may give none.
        """
        if not self.heat_maps:
            return self.read_batch([picture])[0]

        def wanted(prediction: Prediction) -> list[int]:
            return [self._columns[number] for number in explain or self._flagged(self._enabled(prediction))]

        return self._enabled(self.predictor.explain(picture, wanted))

    def read_batch(self, pictures: Sequence[Picture], screening: bool = False) -> list[Prediction]:
        """Score several pictures, with no heat maps. `Predictor.predict` explains `screening`."""
        return [self._enabled(prediction) for prediction in self.predictor.predict(pictures, screening)]

    def read_each(
        self, items: Iterable[tuple[Key, Pixels]], screening: bool = False
    ) -> Iterator[tuple[Key, Picture, Prediction]]:
        """Score frames or tiles in batches, on all threads. Each comes back in its turn, with its key and picture."""

        def step(batch: list[tuple[Key, Pixels]]) -> Iterable[tuple[Key, Picture, Prediction]]:
            with IN_FLIGHT.holding(sum(pixels.size for _, pixels in batch)):
                pictures = [self.picture_of(pixels) for _, pixels in batch]
                return zip((key for key, _ in batch), pictures, self.read_batch(pictures, screening), strict=True)

        return chain.from_iterable(threads.in_order(step, _batches(items), threads.COUNT + 1))

    def picture_of(self, pixels: Pixels) -> Picture:
        """Convert a frame or a tile to a picture. An imported network gets it whole, to be resized as its card says."""
        how = self.manifest.preprocessing
        return np.divide(pixels, 255, dtype=np.float32) if how.card else from_pixels(pixels, how.side)

    def _flagged(self, prediction: Prediction) -> list[int]:
        labels = () if prediction.refusal else self.manifest.labels
        return [number for number, label in enumerate(labels) if label.flags(prediction.scores[number])]

    def _enabled(self, prediction: Prediction) -> Prediction:
        """The prediction without the disabled findings."""
        if not self.disabled:
            return prediction
        columns, heat = self._columns, prediction.heat
        return replace(
            prediction,
            scores=tuple(prediction.scores[column] for column in columns),
            attention=None if prediction.attention is None else prediction.attention[columns],
            heat={number: heat[column] for number, column in enumerate(columns) if column in heat},
        )


def _batches(items: Iterable[tuple[Key, Pixels]]) -> Iterator[list[tuple[Key, Pixels]]]:
    batch: list[tuple[Key, Pixels]] = []
    for item in items:
        batch.append(item)
        if len(batch) == _BATCH or len(batch) * item[1].nbytes >= _BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch
