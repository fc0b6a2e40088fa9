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
    """The limit on distance lets through this share of the validation images."""

    share: float = 0.99
    others: Sequence[Example] = ()
    """More of them, which set no threshold."""


def pack(
    network: nn.Module, design: Design, splits: Splits, load: Loader, out: Path, aim: float | Aims, limit: Limit
) -> Bundle:
    """The test images decide nothing."""
    device, backbone = next(network.parameters()).device, backbones.verified(design.backbone)
    with drafting(out) as draft:
        fields: dict[str, Any] = dict(design) | save_weights(network, design.preprocessing, draft)

        def reader(distance: float) -> Classifier:
            fields["suitability"] = design.suitability.model_copy(update={"maximum_distance": distance})
            return Classifier(Bundle(draft, Manifest.model_construct(**fields), ""), backbone, device)

        verdicts = Evaluation.run(reader(np.inf), [*splits.val, *limit.others], load).verdicts
        limited = reader(float(np.quantile([verdict.distance for verdict in verdicts], limit.share, method="higher")))
        limits = limited.manifest.suitability
        validation = Evaluation(
            splits.val,
            [replace(one, refusal=one.refusal or unlike(one.distance, limits)) for one in verdicts[: len(splits.val)]],
        )
        write_manifest(draft, Manifest(**fields | measure(limited, validation, splits.tests, load, aim)))
    return open_bundle(out)
