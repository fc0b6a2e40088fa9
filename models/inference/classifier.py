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

from models.bundle import registry
from models.bundle.folders import Bundle
from models.bundle.manifest import Label, Manifest
from models.bundle.registry import NARROW_TOLERANCE
from models.errors import ModelError
from models.inference import suitability, threads
from models.inference.pictures.borders import Frame
from models.inference.pictures.places import Place, place_of
from models.inference.pictures.preprocessing import Picture, Pixels, frame_of, from_pixels, prepare
from models.inference.runtime.networks import Runnable
from models.inference.saliency import heat_of, prepare_for_tracing, tracing

Key = TypeVar("Key")

_DISTANCE_WOBBLE = 0.05
_HEAD_WOBBLE = 0.25
"""The most that a narrow precision is taken to move a logit of the suitability head."""
_BATCH, _BATCH_BYTES = 16, 16 * 2**20


class Outputs(NamedTuple):
    """What a served network gives for a batch. Each gives the first two, and some give more."""

    logits: Tensor
    distances: Tensor
    head: Tensor | None = None
    """The suitability head's logits: one for each unsuitable kind of image, and a last one for a mirrored film."""
    attention: Tensor | None = None
    """Images x labels x rows x columns."""


@dataclass(frozen=True)
class Prediction:
    scores: tuple[float, ...]
    """In the order of the manifest's labels. Where there is a refusal, they are for evaluation only."""
    refusal: str | None
    distance: float
    input_sha256: str
    """Of what the network was given."""
    frame: Frame
    """The part of the picture that the network was given. Heat maps and attention lie over that."""
    mirrored: bool = False
    """The heart seems to be on the wrong side, so left and right cannot be told."""
    attention: NDArray[np.float32] | None = field(default=None, compare=False)
    heat: Mapping[int, NDArray[np.float32]] = field(default_factory=dict, compare=False)
    """By the number of the label."""

    def place(self, column: int) -> Place | None:
        return None if self.attention is None else place_of(self.attention[column], self.frame)


class Classifier(Runnable):
    heat_maps = False

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device) -> None:
        if not isinstance(bundle.manifest, Manifest):
            raise ModelError(f"{bundle.manifest.name} is not a classifier")
        super().__init__(bundle, backbone, device)
        self.manifest = bundle.manifest
        self._needs_gradients = prepare_for_tracing(self._networks["float32"])

    def read(self, picture: Picture, explain: Collection[int] = ()) -> Prediction:
        """With `heat_maps`, the verdict has one for each flagged label, and for those in `explain`."""
        if self.heat_maps and self._needs_gradients:
            return self._read_traced(picture, explain)
        (verdict,) = self.read_batch([picture])
        if not self.heat_maps or (maps := verdict.attention) is None:
            return verdict
        return replace(verdict, heat={n: maps[n] / maps[n].max() for n in explain or self._flagged(verdict)})

    def read_batch(self, pictures: Sequence[Picture]) -> list[Prediction]:
        frames, batch = self._prepared(pictures)
        with torch.inference_mode():
            return self._verdicts(pictures, frames, batch, self._infer(batch, self.precision))

    def read_each(self, items: Iterable[tuple[Key, Pixels]]) -> Iterator[tuple[Key, Picture, Prediction]]:
        """Frames or tiles, in batches on all lanes. Each comes back in its turn, at the size of the network's input."""

        def step(batch: list[tuple[Key, Pixels]]) -> Iterable[tuple[Key, Picture, Prediction]]:
            pictures = [from_pixels(pixels, self.manifest.preprocessing.side) for _, pixels in batch]
            return zip((key for key, _ in batch), pictures, self.read_batch(pictures), strict=True)

        return chain.from_iterable(threads.in_order(step, _batches(items)))

    def _read_traced(self, picture: Picture, explain: Collection[int]) -> Prediction:
        frames, batch = self._prepared([picture])
        with tracing() as features:
            outputs = self._infer(batch, self.precision)
            logits = outputs[0][0].unbind()
        (verdict,) = self._verdicts([picture], frames, batch, [output.detach() for output in outputs])
        return replace(verdict, heat={n: heat_of(logits[n], features[0]) for n in explain or self._flagged(verdict)})

    def _flagged(self, verdict: Prediction) -> list[int]:
        labels = () if verdict.refusal else self.manifest.labels
        return [column for column, label in enumerate(labels) if label.flags(verdict.scores[column])]

    def _prepared(self, pictures: Sequence[Picture]) -> tuple[list[Frame], Tensor]:
        how = self.manifest.preprocessing
        frames = [frame_of(picture, how) for picture in pictures]
        inputs = [prepare(picture, how, frame) for picture, frame in zip(pictures, frames, strict=True)]
        return frames, torch.from_numpy(np.stack(inputs))

    def _infer(self, batch: Tensor, precision: str) -> list[Tensor]:
        """The parts of `Outputs` that this network gives."""
        try:
            sent = (batch.pin_memory() if self.device.type == "cuda" else batch).to(self.device, non_blocking=True)
            outputs = self._networks[precision](sent)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise ModelError(f"{self.device_name} is out of memory") from None
        else:
            return [output.cpu() for output in outputs]
        halves = [self._infer(half, precision) for half in batch.chunk(2)]
        return [torch.cat(pair) for pair in zip(*halves, strict=True)]

    def _in_doubt(self, outputs: Outputs) -> Tensor:
        """Where rounding could have moved a score too far, or tipped the suitability check."""
        scores, limit = outputs.logits.sigmoid(), self.manifest.suitability.maximum_distance
        steep = scores * (1 - scores) * registry.task(self.manifest.task).logit_error > NARROW_TOLERANCE
        doubts = [steep, ~outputs.logits.isfinite(), (outputs.distances[:, None] / limit - 1).abs() < _DISTANCE_WOBBLE]
        if outputs.head is not None:
            doubts.append(outputs.head.abs() < _HEAD_WOBBLE)
        return torch.cat(doubts, dim=1).any(dim=1)

    @torch.inference_mode()
    def _verdicts(
        self, pictures: Sequence[Picture], frames: Sequence[Frame], batch: Tensor, parts: list[Tensor]
    ) -> list[Prediction]:
        if self.precision != "float32" and (doubt := self._in_doubt(Outputs(*parts))).any():
            exact = self._infer(batch[doubt], "float32")
            parts = [part.index_put((doubt,), again) for part, again in zip(parts, exact, strict=True)]
        if not all(part.isfinite().all() for part in parts):
            raise FloatingPointError("the network's output is not finite")
        return [
            self._verdict(pictures[row], frames[row], batch[row], Outputs(*(part[row] for part in parts)))
            for row in range(len(pictures))
        ]

    def _verdict(self, picture: Picture, frame: Frame, prepared: Tensor, outputs: Outputs) -> Prediction:
        distance, labels = round(outputs.distances.item(), 1), self.manifest.labels
        *kinds, mirrored = [0] if outputs.head is None else outputs.head.tolist()
        return Prediction(
            scores=tuple(map(Label.rounded, labels, outputs.logits.sigmoid().tolist())),
            refusal=suitability.refusal(picture, frame, distance, kinds, self.manifest.suitability),
            distance=distance,
            input_sha256=hashlib.sha256(np.ascontiguousarray(prepared.numpy()).data).hexdigest(),
            frame=frame,
            mirrored=mirrored > 0,
            attention=None if outputs.attention is None else outputs.attention.numpy(),
        )


def _batches(items: Iterable[tuple[Key, Pixels]]) -> Iterator[list[tuple[Key, Pixels]]]:
    batch: list[tuple[Key, Pixels]] = []
    for item in items:
        batch.append(item)
        if len(batch) == _BATCH or len(batch) * item[1].nbytes >= _BATCH_BYTES:
            yield batch
            batch = []
    yield from filter(None, [batch])
