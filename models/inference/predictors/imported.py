"""The predictor of a bundle that `wetread models import` made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from models.bundle.folders import WEIGHTS, Bundle
from models.bundle.manifest import Imported, Label, Manifest, NetworkInput, Preprocessing
from models.errors import NoScoreError
from models.inference import suitability
from models.inference.pictures.as_card_says import over_picture
from models.inference.pictures.preprocessing import Picture, crop_of, prepare
from models.inference.predictors.interface import Prediction, Predictor, Wanted, input_digest
from models.inference.predictors.networks.interface import ImportedNetwork, scores_of
from models.inference.predictors.trained import TrainedPredictor
from models.inference.runtime.engines.interface import Shape, Values
from models.inference.runtime.networks import known_pattern, require_known_answer, stored_tensors


def imported_network(
    imported: Imported, card: NetworkInput, tensors: Mapping[str, Tensor], device: torch.device
) -> ImportedNetwork:
    """Load the network that these tensors of a bundle hold. Only the library that it needs is imported."""
    if imported.timm:
        from models.inference.predictors.networks.timm_model import TimmNetwork, architecture

        return TimmNetwork(architecture(imported.timm, card, len(imported.outputs)), tensors, device)
    from models.inference.predictors.networks.onnx_runtime import TENSOR, OnnxNetwork

    assert imported.output is not None
    return OnnxNetwork(tensors[TENSOR].numpy().tobytes(), imported.output)


def answer_of(network: ImportedNetwork, how: Preprocessing) -> tuple[float, ...]:
    """Return an imported network's outputs for the test pattern: its known answer."""
    outputs = network.outputs(prepare(known_pattern(how.colour), how))
    return tuple(round(output, 5) for output in outputs.tolist())


class ImportedPredictor(Predictor):
    """A site's network, behind the suitability check of the model that its card names as `like`."""

    def __init__(self, bundle: Bundle, backbone: Path, device: torch.device) -> None:
        manifest = bundle.manifest
        assert isinstance(manifest, Manifest)
        imported, card = manifest.imported, manifest.preprocessing.card
        assert imported is not None
        assert card is not None
        self._manifest, self._card, self._activation = manifest, card, imported.activation
        self._positions = [imported.outputs.index(label.name) for label in manifest.labels]
        tensors = stored_tensors(bundle.folder / WEIGHTS, imported=True)
        self._network = imported_network(imported, card, tensors, device)
        require_known_answer(answer_of(self._network, manifest.preprocessing), bundle)
        self._like = None
        if imported.like:
            self._like = TrainedPredictor(replace(bundle, manifest=imported.like), backbone, device)
        self.device_name = self._network.device_name

    @property
    def runtime(self) -> str:
        """The name of the library that runs the site's network."""
        return self._network.runtime

    @property
    def batch_shapes(self) -> dict[str, Shape]:
        """The site's network gets one image at a time: nothing is known of how it treats a batch."""
        height, width = self._card.size
        return {self.precision: (1, self._card.channels, height, width)}

    def at(self, precision: str) -> Self:
        """Return this predictor. It stays in float32, as nothing is known of its errors in a narrow precision."""
        return self

    def predict(self, pictures: Sequence[Picture], screening: bool = False) -> list[Prediction]:
        """Score several pictures. Raises `NoScoreError` if the network gives no scores for a suitable one."""
        checks = self._like.predict(pictures) if self._like else [None] * len(pictures)
        return [self._prediction(picture, check)[0] for picture, check in zip(pictures, checks, strict=True)]

    def explain(self, picture: Picture, wanted: Wanted) -> Prediction:
        """Score one picture, with the wanted heat maps. A map that points nowhere is left out."""
        prediction, prepared = self._prediction(picture, self._like.predict([picture])[0] if self._like else None)
        columns = {self._positions[column]: column for column in wanted(prediction)}
        if not columns:
            return prediction
        maps = self._network.heat(prepared, columns, self._activation)
        heat = {
            columns[position]: over_picture(values, picture, self._card)
            for position, values in maps.items()
            if np.isfinite(values).all() and values.max() > 0
        }
        return replace(prediction, heat=heat)

    def _prediction(self, picture: Picture, check: Prediction | None) -> tuple[Prediction, Values]:
        """The prediction, and the network's input."""
        manifest = self._manifest
        crop, prepared = crop_of(picture, manifest.preprocessing), prepare(picture, manifest.preprocessing)
        refusal = check.refusal if check else suitability.refusal(picture, crop, 0, (), manifest.suitability)
        try:
            scores = scores_of(self._network.outputs(prepared), self._activation)[self._positions].tolist()
        except NoScoreError:
            if not refusal:
                raise
            scores = [0] * len(self._positions)  # A network may divide by zero on a blank picture, which is declined.
        prediction = Prediction(
            scores=tuple(map(Label.rounded, manifest.labels, scores)),
            refusal=refusal,
            distance=check.distance if check else 0,
            input_sha256=input_digest(prepared),
            crop=crop,
            mirrored=check.mirrored if check else False,
        )
        return prediction, prepared
