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
from models.evaluation.study_rules import calibrated_rule
from models.evaluation.thresholds import MIN_IMAGES
from models.inference.classifier import Classifier


def measure(
    classifier: Classifier,
    validation: Evaluation,
    tests: Sequence[Sequence[Example]],
    load: Loader,
    aim: float | Aims,
    listed_sensitivity: float | None,
) -> dict[str, Any]:
    """The measured fields of a manifest: its labels, study rule, thresholds and figures.

    `aim` is the sensitivity of a flag, or the aims for whole films.
    """
    read = validation.without_declined()
    labels = read.with_places(read.with_thresholds(classifier.manifest.labels, aim, listed_sensitivity))
    thresholds = Thresholds(
        data=source_names(validation.examples),
        images=len(read.examples),
        sensitivity=None if isinstance(aim, Aims) else aim,
        listed_sensitivity=listed_sensitivity,
        aims=aim if isinstance(aim, Aims) else None,
        calibrated_from=classifier.bundle.digest or None,
    )
    parts = [*(Evaluation.run(classifier, test, load) for test in tests), validation]
    return {
        "labels": labels,
        "study_rule": calibrated_rule(classifier, labels[0], read, load),
        "thresholds": thresholds,
        "figures": tuple(part.figures(labels) for part in parts),
    }


def check_listed(aim: float | Aims, listed_sensitivity: float | None) -> None:
    """Raise ModelError if a user's sensitivity for flagged or borderline does not go with the aim for flags."""
    if listed_sensitivity is None:
        return
    if isinstance(aim, Aims):
        raise ModelError("these thresholds share a budget of false flags: use --normal-listed")
    if listed_sensitivity < aim:
        raise ModelError(f"--listed-sensitivity cannot be under the sensitivity of a flag, which is {aim}")


def calibrate(
    classifier: Classifier,
    examples: Sequence[Example],
    load: Loader,
    out: Path,
    tag: str,
    aim: float | Aims,
    listed_sensitivity: float | None = None,
) -> Bundle:
    """Write a bundle with the same weights, and with thresholds and figures from these images.

    Results will quote the figures, so they come from the test split, which has no part in choosing the thresholds.
    With no `listed_sensitivity`, the bundle's own is kept.
    """
    manifest = classifier.manifest
    unseen = [one for one in examples if one.split != "train" or one.source not in manifest.training.data]
    val, tests = [example for example in unseen if example.split != "test"], by_source(examples, "test")
    require_both_classes(val, "val")
    if not tests:
        raise ModelError("the test split is empty, so the new thresholds could not be measured: give more patients")
    for test in tests:
        require_both_classes(test, "test")
    validation = Evaluation.run(classifier, val, load)
    listed = listed_sensitivity or manifest.thresholds.listed_sensitivity
    measured = measure(classifier, validation, tests, load, aim, listed)
    calibrated = manifest.model_copy(update=measured | {"tag": tag})
    if all(label.threshold is None for label in calibrated.labels):
        raise ModelError(
            f"the {calibrated.thresholds.images} images that were read support no threshold: a finding needs "
            f"{MIN_IMAGES} images with it, {MIN_IMAGES} with no finding, and an AUC that can be told from chance"
        )
    with drafting(out) as draft:
        shutil.copyfile(classifier.bundle.folder / WEIGHTS, draft / WEIGHTS)
        write_manifest(draft, calibrated)
    return open_bundle(out)
