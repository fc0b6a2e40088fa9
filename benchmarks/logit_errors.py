"""How far the served precision moves a network's logits, beside the error that its task allows for.

python -m benchmarks.logit_errors ORIGINALS

The allowance rests on this, so it reads no test image: the validation images, and training images up to 500 in all.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.agreement import DATA
from benchmarks.shipped import classifier_of, examples_of
from models.data.images import load_image
from models.inference import threads
from models.inference.pictures.preprocessing import prepare
from worker.cli.common import print_table

IMAGES = 500


def measured(served, source):
    """One row of the table."""
    manifest, how = served.manifest, served.manifest.preprocessing
    examples, train = (examples_of(manifest.task, source, split) for split in ("val", "train"))
    if (lacking := IMAGES - len(examples)) > 0:
        examples += train[:: max(len(train) // lacking, 1)][:lacking]

    def error(example):
        prepared = [prepare(load_image(example.file, how.colour), how)]
        narrow, exact = (served.predictor._infer(prepared, one)[0][0] for one in (served.precision, "float32"))
        return np.abs(narrow - exact).max()

    errors = list(threads.in_order(error, examples, served.at_once))
    figures = (f"{one:.3f}" for one in np.percentile(errors, [50, 100]))
    return manifest.name, source.name, served.precision, len(errors), *figures, manifest.logit_error


def main(originals):
    rows = [measured(classifier_of(model).at("auto"), Path(originals, names[0])) for model, names in DATA.items()]
    print_table(("bundle", "data", "precision", "images", "median error", "largest", "allowed for"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
