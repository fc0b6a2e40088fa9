"""The predictor of a bundle that `wetread train` made, as the shipped ones were."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.bundle.folders import Bundle
from models.bundle.manifest import Label, Manifest
from models.bundle.registry import NARROW_TOLERANCE
from models.errors import ModelError
from models.inference import suitability
from models.inference.pictures.borders import Crop
from models.inference.pictures.preprocessing import Picture, crop_of, prepare
from models.inference.predictors.interface import Prediction, Predictor, Wanted, input_digest
from models.inference.runtime.networks import Runnable
from models.inference.saliency import heat_of, prepare_for_tracing, tracing

_DISTANCE_ERROR = 0.05
"""The most that a narrow precision is taken to move the distance, as a share of it."""
_HEAD_LOGIT_ERROR = 0.25
"""The most that a narrow precision is taken to move a logit of the suitability head."""


class Outputs(NamedTuple):
    """What a served network gives for a batch. Every network gives the first two parts."""

    logits: Tensor
    distances: Tensor
    head: Tensor | None = None
    """The suitability head's logits: one for each unsuitable kind of image. For films, one more for mirroring."""
    attention: Tensor | None = None
    """Images x labels x rows x columns."""


class TrainedPredictor(Runnable, Predictor):
    """A task's own network, which gives the scores and the suitability check in one pass."""

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device) -> None:
        assert isinstance(bundle.manifest, Manifest)
        super().__init__(bundle, backbone, device)
        self.manifest = bundle.manifest
        self._needs_gradients = prepare_for_tracing(self._networks["float32"])

    def predict(self, pictures: Sequence[Picture]) -> list[Prediction]:
        """Score several pictures in one pass."""
        crops, batch = self._prepared(pictures)
        with torch.inference_mode():
            return self._predictions(pictures, crops, batch, self._infer(batch, self.precision))

    def explain(self, picture: Picture, wanted: Wanted) -> Prediction:
        """Score one picture. Its heat maps are the network's attention or, if it has none, come from gradients."""
        if self._needs_gradients:
            return self._traced(picture, wanted)
        (prediction,) = self.predict([picture])
        if (maps := prediction.attention) is None:
            return prediction
        return replace(prediction, heat={column: maps[column] / maps[column].max() for column in wanted(prediction)})

    def _traced(self, picture: Picture, wanted: Wanted) -> Prediction:
        """Score one picture while following gradients, which its heat maps are made from."""
        crops, batch = self._prepared([picture])
        with tracing() as features:
            outputs = self._infer(batch, self.precision)
            logits = outputs[0][0].unbind()
        (prediction,) = self._predictions([picture], crops, batch, [output.detach() for output in outputs])
        return replace(prediction, heat={column: heat_of(logits[column], features[0]) for column in wanted(prediction)})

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
            input_sha256=input_digest(prepared.numpy()),
            crop=crop,
            mirrored=any(logit > 0 for logit in mirrored),
            attention=None if outputs.attention is None else outputs.attention.numpy(),
        )
