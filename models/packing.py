"""From a trained network to a bundle: save it, set its limits on validation images, then measure it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save
from torch import nn

from models import backbones
from models.adapters import trained_tensors
from models.bundles import WEIGHTS, Bundle, drafting, open_bundle, write_manifest
from models.data.examples import Loader, source_names
from models.data.splits import Splits
from models.digests import file_sha256
from models.evaluation import Evaluation
from models.manifest import Design, Manifest, Thresholds
from models.reader import Reader, known_answer
from models.suitability import unlike

READ_SHARE = 0.99
"""The share of the validation images that the limit on distance lets through."""


def pack(
    network: nn.Module, design: Design, splits: Splits, load: Loader, out: Path, sensitivity: float | None
) -> Bundle:
    """The test images decide nothing."""
    device, backbone = next(network.parameters()).device, backbones.verified(design.backbone)
    tensors = {name: tensor.half().cpu() for name, tensor in trained_tensors(network).items()}
    network.load_state_dict(tensors, strict=False)  # Rounded as they will be served.
    with drafting(out) as draft:
        (draft / WEIGHTS).write_bytes(save(tensors))
        fields: dict[str, Any] = dict(design) | {
            "weights_sha256": file_sha256(draft / WEIGHTS),
            "known_answer": known_answer(network, design.preprocessing, device),
        }

        def reader(limit: float) -> Reader:
            fields["suitability"] = design.suitability.model_copy(update={"maximum_distance": limit})
            return Reader(Bundle(draft, Manifest.model_construct(**fields), ""), backbone, device)

        verdicts = Evaluation.run(reader(np.inf), splits.val, load).verdicts
        limited = reader(float(np.quantile([verdict.distance for verdict in verdicts], READ_SHARE, method="higher")))
        limits = limited.bundle.manifest.suitability
        validation = Evaluation(
            splits.val, [replace(one, refusal=one.refusal or unlike(one.distance, limits)) for one in verdicts]
        )
        read = validation.without_declined()
        labels = fields["labels"] = read.with_thresholds(design.labels, sensitivity)
        thresholds = Thresholds(data=source_names(splits.val), images=len(read.examples), sensitivity=sensitivity)
        parts = [*(Evaluation.run(limited, test, load) for test in splits.tests), validation]
        figures = tuple(part.figures(labels) for part in parts)
        write_manifest(draft, Manifest(**fields, thresholds=thresholds, figures=figures))
    return open_bundle(out)
