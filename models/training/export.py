"""From a trained network to a bundle: save it, set its limits on validation images, then measure it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from models.bundle import backbones
from models.bundle.folders import Bundle, drafting, open_bundle, write_manifest
from models.bundle.manifest import Aims, Design, Manifest
from models.data.examples import Example, Loader
from models.data.splits import Splits
from models.evaluation.classifiers import Evaluation
from models.inference.classifier import Classifier
from models.inference.runtime.networks import save_weights
from models.inference.suitability import unlike
from models.training.calibration import measure


@dataclass(frozen=True)
class Limit:
    """How the limit on distance of the suitability check is set."""

    share: float = 0.99
    """The share of the validation images that is within the limit."""
    others: Sequence[Example] = ()
    """More suitable images that count towards that share, but set no threshold."""


def pack(
    network: nn.Module,
    design: Design,
    splits: Splits,
    load: Loader,
    out: Path,
    aim: float | Aims,
    limit: Limit,
    listed_sensitivity: float | None = None,
) -> Bundle:
    """Write a trained network as a bundle. Validation images set its limits, and test images only measure it."""
    device, backbone = next(network.parameters()).device, backbones.verified(design.backbone)
    with drafting(out) as draft:
        fields: dict[str, Any] = dict(design) | save_weights(network, design.preprocessing, draft)

        def classifier_within(distance: float) -> Classifier:
            fields["suitability"] = design.suitability.model_copy(update={"maximum_distance": distance})
            return Classifier(Bundle(draft, Manifest.model_construct(**fields), ""), backbone, device)

        predictions = Evaluation.run(classifier_within(np.inf), [*splits.val, *limit.others], load).predictions
        distances = [prediction.distance for prediction in predictions]
        classifier = classifier_within(float(np.quantile(distances, limit.share, method="higher")))
        limits = classifier.manifest.suitability
        checked = [replace(one, refusal=one.refusal or unlike(one.distance, limits)) for one in predictions]
        validation = Evaluation(splits.val, checked[: len(splits.val)])
        measured = measure(classifier, validation, splits.tests, load, aim, listed_sensitivity)
        write_manifest(draft, Manifest(**fields | measured))
    return open_bundle(out)
