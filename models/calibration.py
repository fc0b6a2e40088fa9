"""`wetread calibrate`: the same weights, with a site's own thresholds and figures."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from models.bundles import WEIGHTS, Bundle, drafting, open_bundle, write_manifest
from models.data.examples import Example, Loader, by_source, source_names
from models.data.splits import require_both_classes
from models.errors import ModelError
from models.evaluation import Evaluation
from models.manifest import Thresholds
from models.reader import Reader
from models.thresholds import MIN_IMAGES


def calibrate(
    reader: Reader, examples: Sequence[Example], load: Loader, out: Path, tag: str, sensitivity: float | None
) -> Bundle:
    """Results will quote figures for the new thresholds, so a test split is kept from choosing them."""
    manifest = reader.bundle.manifest
    unseen = (one for one in examples if one.split != "train" or one.source not in manifest.training.data)
    val, tests = [example for example in unseen if example.split != "test"], by_source(examples, "test")
    require_both_classes(val, "val")
    for test in tests or [[]]:
        require_both_classes(test, "test")
    validation = Evaluation.run(reader, val, load)
    read = validation.without_declined()
    labels = read.with_thresholds(manifest.labels, sensitivity)
    if all(label.threshold is None for label in labels):
        raise ModelError(
            f"the {len(read.examples)} images that were read support no threshold: a finding needs {MIN_IMAGES} "
            f"images with it, {MIN_IMAGES} with no finding, and an AUC that can be told from chance"
        )
    thresholds = Thresholds(
        data=source_names(val), images=len(read.examples), sensitivity=sensitivity, calibrated_from=reader.bundle.digest
    )
    figures = tuple(part.figures(labels) for part in [*(Evaluation.run(reader, t, load) for t in tests), validation])
    with drafting(out) as draft:
        shutil.copyfile(reader.bundle.folder / WEIGHTS, draft / WEIGHTS)
        changes = {"tag": tag, "labels": labels, "thresholds": thresholds, "figures": figures}
        write_manifest(draft, manifest.model_copy(update=changes))
    return open_bundle(out)
