"""From a trained network to a bundle: save it, set its limits on validation images, then measure it."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save
from torch import nn

from models.adapters import trained_tensors
from models.bundles import MANIFEST, WEIGHTS, Bundle, open_bundle
from models.datasets import Example, Loader, truth
from models.digests import file_sha256
from models.evaluation import Evaluation
from models.manifest import Manifest
from models.reader import Reader, known_answer
from models.thresholds import choose_thresholds

log = logging.getLogger(__name__)

READ_SHARE = 0.99
"""The share of the validation images that the limit on distance lets through."""


def pack(
    network: nn.Module,
    fields: dict[str, Any],
    backbone: Path,
    val: Sequence[Example],
    tests: Sequence[Sequence[Example]],
    load: Loader,
    out: Path,
) -> Bundle:
    """`fields` is the manifest as far as training knows it. The test images decide nothing."""
    device = next(network.parameters()).device
    draft = out.with_name(f".{out.name}.partial")
    draft.mkdir(parents=True, exist_ok=True)
    tensors = {name: tensor.half().cpu() for name, tensor in trained_tensors(network).items()}
    (draft / WEIGHTS).write_bytes(save(tensors))
    network.load_state_dict(tensors, strict=False)  # Rounded as they will be served.
    fields = fields | {
        "weights_sha256": file_sha256(draft / WEIGHTS),
        "known_answer": known_answer(network, fields["preprocessing"].side, device),
    }

    def measure(examples: Sequence[Example]) -> Evaluation:
        log.info("reading %d %s images of %s", len(examples), examples[0].split, examples[0].source)
        return Evaluation.run(
            Reader(Bundle(draft, Manifest.model_construct(**fields), ""), backbone, device), examples, load
        )

    validation = measure(val)
    labels = fields["labels"]
    thresholds = choose_thresholds(truth(val, [label.name for label in labels]), validation.scores, validation.groups)
    limit = np.quantile([verdict.distance for verdict in validation.verdicts], READ_SHARE, method="higher")
    fields["labels"] = tuple(
        label.model_copy(update={"threshold": threshold}) for label, threshold in zip(labels, thresholds, strict=True)
    )
    fields["suitability"] = fields["suitability"].model_copy(update={"maximum_distance": float(limit)})
    figures = tuple(measure(examples).figures(fields["labels"]) for examples in (*tests, val))

    (draft / MANIFEST).write_text(
        Manifest(**fields, figures=figures).model_dump_json(indent=1) + "\n", encoding="utf-8"
    )
    shutil.move(draft, out)
    return open_bundle(out)
