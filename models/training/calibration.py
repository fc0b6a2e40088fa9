"""Thresholds from validation images, and the figures that go with them: for training and `wetread calibrate`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from models.bundle.folders import WEIGHTS, Bundle, drafting, open_bundle, write_manifest
from models.bundle.manifest import Aims, Thresholds
from models.data.examples import Example, Loader, by_source, source_names
from models.data.splits import require_both_classes
from models.errors import ModelError
from models.evaluation.classifiers import Evaluation
from models.evaluation.thresholds import MIN_IMAGES
from models.inference.classifier import Classifier


def measure(
    reader: Classifier, validation: Evaluation, tests: Sequence[Sequence[Example]], load: Loader, aim: float | Aims
) -> dict[str, Any]:
    """A manifest's labels, thresholds and figures."""
    read = validation.without_declined()
    labels = read.with_places(read.with_thresholds(reader.manifest.labels, aim))
    thresholds = Thresholds(
        data=source_names(validation.examples),
        images=len(read.examples),
        sensitivity=None if isinstance(aim, Aims) else aim,
        aims=aim if isinstance(aim, Aims) else None,
        calibrated_from=reader.bundle.digest or None,
    )
    parts = [*(Evaluation.run(reader, test, load) for test in tests), validation]
    return {"labels": labels, "thresholds": thresholds, "figures": tuple(part.figures(labels) for part in parts)}


def calibrate(
    reader: Classifier, examples: Sequence[Example], load: Loader, out: Path, tag: str, aim: float | Aims
) -> Bundle:
    """Results will quote figures for the new thresholds, so a test split is kept from choosing them."""
    manifest = reader.manifest
    unseen = (one for one in examples if one.split != "train" or one.source not in manifest.training.data)
    val, tests = [example for example in unseen if example.split != "test"], by_source(examples, "test")
    require_both_classes(val, "val")
    for test in tests or [[]]:
        require_both_classes(test, "test")
    measured = measure(reader, Evaluation.run(reader, val, load), tests, load, aim)
    calibrated = manifest.model_copy(update=measured | {"tag": tag})
    if all(label.threshold is None for label in calibrated.labels):
        raise ModelError(
            f"the {calibrated.thresholds.images} images that were read support no threshold: a finding needs "
            f"{MIN_IMAGES} images with it, {MIN_IMAGES} with no finding, and an AUC that can be told from chance"
        )
    with drafting(out) as draft:
        shutil.copyfile(reader.bundle.folder / WEIGHTS, draft / WEIGHTS)
        write_manifest(draft, calibrated)
    return open_bundle(out)
