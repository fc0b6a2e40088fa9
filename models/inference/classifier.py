"""A classifier, loaded and ready to read pictures."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.bundle.folders import Bundle
from models.bundle.manifest import Label, Manifest
from models.bundle.registry import NARROW_TOLERANCE
from models.errors import ModelError
from models.inference import suitability, threads
from models.inference.pictures.borders import Crop
from models.inference.pictures.places import Place, place_of
from models.inference.pictures.preprocessing import Picture, Pixels, crop_of, from_pixels, prepare
from models.inference.runtime.networks import Runnable
from models.inference.saliency import heat_of, prepare_for_tracing, tracing

Key = TypeVar("Key")

_DISTANCE_ERROR = 0.05
"""The most that a narrow precision is taken to move the distance, as a share of it."""
_HEAD_LOGIT_ERROR = 0.25
"""The most that a narrow precision is taken to move a logit of the suitability head."""
_BATCH, _BATCH_BYTES = 16, 16 * 2**20


class Outputs(NamedTuple):
    """What a served network gives for a batch. Every network gives the first two parts."""

    logits: Tensor
    distances: Tensor
    head: Tensor | None = None
    """The suitability head's logits: one for each unsuitable kind of image. For films, one more for mirroring."""
    attention: Tensor | None = None
    """Images x labels x rows x columns."""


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


class Classifier(Runnable):
    """A bundle that scores pictures for findings, and checks that they are suitable."""

    heat_maps = False
    """Whether `read` makes heat maps."""

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device) -> None:
        if not isinstance(bundle.manifest, Manifest):
            raise ModelError(f"{bundle.manifest.name} is not a classifier")
        super().__init__(bundle, backbone, device)
        self.manifest = bundle.manifest
        self._needs_gradients = prepare_for_tracing(self._networks["float32"])

    def read(self, picture: Picture, explain: Collection[int] = ()) -> Prediction:
        """Score one picture.

        With `heat_maps`, the prediction has a map for each label number in `explain`, or else for each flagged label.
        """
        if self.heat_maps and self._needs_gradients:
            return self._read_traced(picture, explain)
        (prediction,) = self.read_batch([picture])
        maps = prediction.attention
        if not self.heat_maps or maps is None:
            return prediction
        columns = explain or self._flagged(prediction)
        return replace(prediction, heat={column: maps[column] / maps[column].max() for column in columns})

    def read_batch(self, pictures: Sequence[Picture]) -> list[Prediction]:
        """Score several pictures in one pass, with no heat maps."""
        crops, batch = self._prepared(pictures)
        with torch.inference_mode():
            return self._predictions(pictures, crops, batch, self._infer(batch, self.precision))

    def read_each(self, items: Iterable[tuple[Key, Pixels]]) -> Iterator[tuple[Key, Picture, Prediction]]:
        """Score frames or tiles in batches, on all threads.

        Each comes back in its turn, with its key and at the size of the network's input.
        """

        def step(batch: list[tuple[Key, Pixels]]) -> Iterable[tuple[Key, Picture, Prediction]]:
            pictures = [from_pixels(pixels, self.manifest.preprocessing.side) for _, pixels in batch]
            return zip((key for key, _ in batch), pictures, self.read_batch(pictures), strict=True)

        return chain.from_iterable(threads.in_order(step, _batches(items)))

    def _read_traced(self, picture: Picture, explain: Collection[int]) -> Prediction:
        """Score one picture while following gradients, which its heat maps are made from."""
        crops, batch = self._prepared([picture])
        with tracing() as features:
            outputs = self._infer(batch, self.precision)
            logits = outputs[0][0].unbind()
        (prediction,) = self._predictions([picture], crops, batch, [output.detach() for output in outputs])
        columns = explain or self._flagged(prediction)
        return replace(prediction, heat={column: heat_of(logits[column], features[0]) for column in columns})

    def _flagged(self, prediction: Prediction) -> list[int]:
        labels = () if prediction.refusal else self.manifest.labels
        return [column for column, label in enumerate(labels) if label.flags(prediction.scores[column])]

    def _prepared(self, pictures: Sequence[Picture]) -> tuple[list[Crop], Tensor]:
        how = self.manifest.preprocessing
        crops = [crop_of(picture, how) for picture in pictures]
        inputs = [prepare(picture, how, crop) for picture, crop in zip(pictures, crops, strict=True)]
        return crops, torch.from_numpy(np.stack(inputs))

    def _infer(self, batch: Tensor, precision: str) -> list[Tensor]:
        """The parts of `Outputs` that this network gives. A batch that does not fit in memory is halved."""
        try:
            staged = batch.pin_memory() if self.device.type == "cuda" else batch
            outputs = self._networks[precision](staged.to(self.device, non_blocking=True))
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise ModelError(f"{self.device_name} is out of memory") from None
        else:
            return [output.cpu() for output in outputs]
        halves = [self._infer(half, precision) for half in batch.chunk(2)]
        return [torch.cat(pair) for pair in zip(*halves, strict=True)]

    def _in_doubt(self, outputs: Outputs) -> Tensor:
        """For each picture, whether rounding could have moved a score too far or tipped the suitability check."""
        scores, limit = outputs.logits.sigmoid(), self.manifest.suitability.maximum_distance
        steep = scores * (1 - scores) * self.manifest.logit_error > NARROW_TOLERANCE
        doubts = [steep, ~outputs.logits.isfinite(), (outputs.distances[:, None] / limit - 1).abs() < _DISTANCE_ERROR]
        if outputs.head is not None:
            doubts.append(outputs.head.abs() < _HEAD_LOGIT_ERROR)
        return torch.cat(doubts, dim=1).any(dim=1)

    @torch.inference_mode()
    def _predictions(
        self, pictures: Sequence[Picture], crops: Sequence[Crop], batch: Tensor, parts: list[Tensor]
    ) -> list[Prediction]:
        """The predictions for a batch. Pictures that are in doubt are computed again in float32."""
        if self.precision != "float32" and (doubt := self._in_doubt(Outputs(*parts))).any():
            exact = self._infer(batch[doubt], "float32")
            parts = [part.index_put((doubt,), again) for part, again in zip(parts, exact, strict=True)]
        if not all(part.isfinite().all() for part in parts):
            raise FloatingPointError("the network's output is not finite")
        return [
            self._prediction(pictures[row], crops[row], batch[row], Outputs(*(part[row] for part in parts)))
            for row in range(len(pictures))
        ]

    def _prediction(self, picture: Picture, crop: Crop, prepared: Tensor, outputs: Outputs) -> Prediction:
        distance, labels = round(outputs.distances.item(), 1), self.manifest.labels
        head = [] if outputs.head is None else outputs.head.tolist()
        kind_count = len(self.manifest.suitability.unsuitable)
        kinds, mirrored = head[:kind_count], head[kind_count:]
        return Prediction(
            scores=tuple(map(Label.rounded, labels, outputs.logits.sigmoid().tolist())),
            refusal=suitability.refusal(picture, crop, distance, kinds, self.manifest.suitability),
            distance=distance,
            input_sha256=hashlib.sha256(np.ascontiguousarray(prepared.numpy()).data).hexdigest(),
            crop=crop,
            mirrored=any(logit > 0 for logit in mirrored),
            attention=None if outputs.attention is None else outputs.attention.numpy(),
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
