"""A classifier, loaded and ready to read pictures."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models import lanes, registry, suitability
from models.bundles import Bundle
from models.errors import ModelError
from models.heat import heat_of, prepare_for_tracing, tracing
from models.manifest import Manifest
from models.networks import Runnable, as_batch
from models.preprocessing import Picture, Pixels, from_pixels
from models.registry import NARROW_TOLERANCE

Key = TypeVar("Key")

_DISTANCE_WOBBLE = 0.05
_BATCH, _BATCH_BYTES = 16, 16 * 2**20


@dataclass(frozen=True)
class Verdict:
    scores: tuple[float, ...]
    """In the order of the manifest's labels. Where there is a refusal, they are for evaluation only."""
    refusal: str | None
    distance: float
    input_sha256: str
    """Of what the network was given."""
    heat: Mapping[int, NDArray[np.float32]] = field(default_factory=dict, compare=False)
    """By the number of the label."""


class Reader(Runnable):
    heat_maps = False

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device) -> None:
        if not isinstance(bundle.manifest, Manifest):
            raise ModelError(f"{bundle.manifest.name} is not a classifier")
        super().__init__(bundle, backbone, device)
        self.manifest = bundle.manifest
        prepare_for_tracing(self._networks["float32"])

    def read(self, picture: Picture, explain: Collection[int] = ()) -> Verdict:
        """With `heat_maps`, the verdict has one for each flagged label, and for those in `explain`."""
        if not self.heat_maps:
            return self.read_batch([picture])[0]
        batch = as_batch([picture], self.manifest.preprocessing)
        with tracing() as features:
            logits, distances = self._infer(batch, self.precision)
            each = logits[0].unbind()
        (verdict,) = self._verdicts([picture], batch, logits.detach(), distances.detach())
        thresholds = [label.threshold for label in self.manifest.labels]
        flagged = [n for n, limit in enumerate(thresholds) if limit is not None and verdict.scores[n] >= limit]
        wanted = explain or (() if verdict.refusal else flagged)
        return replace(verdict, heat={column: heat_of(each[column], features[0]) for column in wanted})

    def read_batch(self, pictures: Sequence[Picture]) -> list[Verdict]:
        batch = as_batch(pictures, self.manifest.preprocessing)
        with torch.inference_mode():
            return self._verdicts(pictures, batch, *self._infer(batch, self.precision))

    def read_each(self, items: Iterable[tuple[Key, Pixels]]) -> Iterator[tuple[Key, Picture, Verdict]]:
        """Frames or tiles, in batches on all lanes. Each comes back in its turn, at the size of the network's input."""

        def step(batch: list[tuple[Key, Pixels]]) -> Iterable[tuple[Key, Picture, Verdict]]:
            pictures = [from_pixels(pixels, self.manifest.preprocessing.side) for _, pixels in batch]
            return zip((key for key, _ in batch), pictures, self.read_batch(pictures), strict=True)

        return chain.from_iterable(lanes.in_order(step, _batches(items)))

    def _infer(self, batch: Tensor, precision: str) -> tuple[Tensor, Tensor]:
        try:
            sent = (batch.pin_memory() if self.device.type == "cuda" else batch).to(self.device, non_blocking=True)
            logits, distances = self._networks[precision](sent)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise ModelError(f"{self.device_name} is out of memory") from None
        else:
            return logits.cpu(), distances.cpu()
        first, second = (self._infer(half, precision) for half in batch.chunk(2))
        return torch.cat([first[0], second[0]]), torch.cat([first[1], second[1]])

    def _in_doubt(self, logits: Tensor, distances: Tensor) -> Tensor:
        """Where rounding could have moved a score too far, or tipped the check of the pixels."""
        scores, limit = logits.sigmoid(), self.manifest.suitability.maximum_distance
        steep = scores * (1 - scores) * registry.task(self.manifest.task).wobble > NARROW_TOLERANCE
        return steep.any(dim=1) | ((distances / limit - 1).abs() < _DISTANCE_WOBBLE) | ~logits.isfinite().all(dim=1)

    @torch.inference_mode()
    def _verdicts(self, pictures: Sequence[Picture], batch: Tensor, logits: Tensor, distances: Tensor) -> list[Verdict]:
        if self.precision != "float32" and (doubt := self._in_doubt(logits, distances)).any():
            logits, distances = logits.clone(), distances.clone()
            logits[doubt], distances[doubt] = self._infer(batch[doubt], "float32")
        if not (logits.isfinite().all() and distances.isfinite().all()):
            raise FloatingPointError("the network's output is not finite")
        rounded = [round(distance, 1) for distance in distances.tolist()]
        return [
            Verdict(
                scores=tuple(round(score, 4) for score in scores),
                refusal=suitability.refusal(picture, distance, self.manifest.suitability),
                distance=distance,
                input_sha256=hashlib.sha256(np.ascontiguousarray(prepared.numpy()).data).hexdigest(),
            )
            for picture, prepared, scores, distance in zip(
                pictures, batch, logits.sigmoid().tolist(), rounded, strict=True
            )
        ]


def _batches(items: Iterable[tuple[Key, Pixels]]) -> Iterator[list[tuple[Key, Pixels]]]:
    batch: list[tuple[Key, Pixels]] = []
    for item in items:
        batch.append(item)
        if len(batch) == _BATCH or len(batch) * item[1].nbytes >= _BATCH_BYTES:
            yield batch
            batch = []
    yield from filter(None, [batch])
