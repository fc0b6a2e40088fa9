"""The predictor of a bundle that `wetread train` made, as the shipped ones were."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from models.bundle.folders import Bundle
from models.bundle.manifest import NEVER, STEP, Label, Manifest
from models.bundle.registry import NARROW_TOLERANCE
from models.inference import suitability
from models.inference.pictures.borders import Crop
from models.inference.pictures.preprocessing import Picture, crop_of, prepare
from models.inference.predictors import recent_inputs
from models.inference.predictors.interface import Prediction, Predictor, Wanted, input_digest
from models.inference.runtime.devices import batcher_of
from models.inference.runtime.engines.interface import Values
from models.inference.runtime.runnable import Runnable, once
from models.inference.saliency import HeatMaps

_DISTANCE_ERROR = 0.1
"""The most that a narrow precision is taken to move the distance, as a share of it."""
_HEAD_LOGIT_ERROR = 0.35
"""The most that a narrow precision is taken to move a logit of the suitability head."""


class Outputs(NamedTuple):
    """What a served network gives for one image. Every network gives the first two parts."""

    logits: Values
    distance: Values
    head: Values | None = None
    """The suitability head's logits: one for each unsuitable kind of image. For films, one more for mirroring."""
    attention: Values | None = None
    """Labels x rows x columns."""

    @property
    def finite(self) -> bool:
        """Whether every value is a finite number."""
        return all(np.isfinite(part).all() for part in self if part is not None)


class TrainedPredictor(Runnable, Predictor):
    """A task's own network, which gives the scores and the suitability check in one pass."""

    also_float32 = True

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device, precision: str = "float32") -> None:
        assert isinstance(bundle.manifest, Manifest)
        super().__init__(bundle, backbone, device, precision)
        self.manifest = bundle.manifest
        thresholds = (label.threshold for label in self.manifest.labels)
        self._thresholds = np.array([np.inf if one in (None, NEVER) else one for one in thresholds])
        self._heat_maps = once(lambda: HeatMaps(self._torch_network(), self._shape("float32"), device))

    def predict(self, pictures: Sequence[Picture], screening: bool = False) -> list[Prediction]:
        """Score several pictures."""
        return self._predict(pictures, screening)[0]

    def explain(self, picture: Picture, wanted: Wanted) -> Prediction:
        """Score one picture. Its heat maps are the network's attention or, if it has none, come from gradients."""
        (prediction,), (prepared,) = self._predict([picture])
        if not (columns := wanted(prediction)):
            return prediction
        if (maps := prediction.attention) is not None:
            return replace(prediction, heat={column: maps[column] / maps[column].max() for column in columns})
        (heat,) = batcher_of(self.device).run(self._heat_maps(), [(prepared, columns)])
        return replace(prediction, heat=heat)

    def _predict(self, pictures: Sequence[Picture], screening: bool = False) -> tuple[list[Prediction], list[Values]]:
        """The predictions, and the network's inputs. Pictures that are in doubt are computed again in float32."""
        how = self.manifest.preprocessing
        crops = [crop_of(picture, how) for picture in pictures]
        inputs = [prepare(picture, how, crop, self.device) for picture, crop in zip(pictures, crops, strict=True)]
        outputs = [Outputs(*parts) for parts in self._infer(inputs, self.precision)]
        if self.precision != "float32":
            doubtful = [row for row, one in enumerate(outputs) if self._in_doubt(one, screening)]
            for row, parts in zip(doubtful, self._infer([inputs[row] for row in doubtful], "float32"), strict=True):
                outputs[row] = Outputs(*parts)
        if not all(one.finite for one in outputs):
            raise FloatingPointError("the network's output is not finite")
        return list(map(self._prediction, pictures, crops, inputs, outputs)), inputs

    def _in_doubt(self, outputs: Outputs, screening: bool = False) -> bool:
        """Whether rounding could have moved a score too far or across a threshold, or tipped the suitability check."""
        if not outputs.finite:
            return True
        error = self.manifest.logit_error
        lowest, scores, highest = (_sigmoid(outputs.logits + shift) for shift in (-error, 0, error))
        moved_too_far = np.maximum(scores - lowest, highest - scores) > NARROW_TOLERANCE
        if screening and scores[0] < self._thresholds[0]:
            moved_too_far[0] = False
        return bool(
            moved_too_far.any()
            or ((lowest - STEP < self._thresholds) & (self._thresholds < highest + STEP)).any()
            or abs(float(outputs.distance) / self.manifest.suitability.maximum_distance - 1) < _DISTANCE_ERROR
            or (outputs.head is not None and (abs(outputs.head) < _HEAD_LOGIT_ERROR).any())
        )

    def _prediction(self, picture: Picture, crop: Crop, prepared: Values, outputs: Outputs) -> Prediction:
        distance, labels = round(float(outputs.distance), 1), self.manifest.labels
        head = [] if outputs.head is None else outputs.head.tolist()
        kind_count = len(self.manifest.suitability.unsuitable)
        kinds, mirrored = head[:kind_count], head[kind_count:]
        digest = input_digest(prepared)
        if self.manifest.preprocessing.restores:
            recent_inputs.remember(digest, prepared)
        return Prediction(
            scores=tuple(map(Label.rounded, labels, _sigmoid(outputs.logits).tolist())),
            refusal=suitability.refusal(picture, crop, distance, kinds, self.manifest.suitability),
            distance=distance,
            input_sha256=digest,
            crop=crop,
            mirrored=any(logit > 0 for logit in mirrored),
            attention=outputs.attention,
        )


def _sigmoid(logits: Values) -> Values:
    return np.asarray((1 + np.tanh(logits.astype(float) / 2)) / 2)  # This form cannot overflow.
