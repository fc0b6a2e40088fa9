"""A classifier on altered copies of a split: what becomes of its AUC, and how many flags come or go.

python -m benchmarks.other_devices skin isic2016 test [CHANGE...]
"""

import sys

import numpy as np

from benchmarks.shipped import classifier_of, examples_of
from models.data.augmentation import compressed
from models.data.images import load_image
from models.evaluation.classifiers import Evaluation
from models.inference.pictures.preprocessing import resize
from worker.cli.common import print_table

CHANGES = {
    "jpeg": lambda picture: compressed(picture, "JPEG", 75),
    "webp": lambda picture: compressed(picture, "WebP", 75),
    "128 pixels": lambda picture: resize(picture, 128),
    "closer": lambda picture: picture[tuple(slice(length // 8, -length // 8) for length in picture.shape[:2])],
    "warmer": lambda picture: (picture * np.float32([1.1, 0.97, 0.85])).clip(0, 1),
    "cooler": lambda picture: (picture * np.float32([0.88, 1, 1.12])).clip(0, 1),
    "darker": lambda picture: picture * np.float32(0.4),
}


def main(model, source, split, *changes):
    classifier = classifier_of(model).at("auto")
    labels, examples = classifier.manifest.labels, examples_of(classifier.manifest.task, source, split)

    def evaluated(change):
        return Evaluation.run(classifier, examples, lambda file: change(load_image(file, True)))

    evaluations = {"none": evaluated(lambda picture: picture)}
    evaluations |= {name: evaluated(CHANGES[name]) for name in changes or CHANGES}
    rows = []
    for name, evaluation in evaluations.items():
        figures = evaluation.figures(labels)
        flips = evaluation.served(labels).flagged != evaluations["none"].served(labels).flagged
        rows.append((name, figures.mean_auc, int(flips.any(axis=1).sum()), figures.declined))
    print_table(("change", "AUC", f"flags that come or go, of {len(examples)} images", "declined"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
