"""A bundle on altered copies of a split: what the suitability check declines, and what becomes of the AUC.

python -m benchmarks.other_devices skin.isic ../shared/data/isic2016.zip test
"""

import sys
from pathlib import Path

import numpy as np

from models.bundle import backbones, registry
from models.bundle.folders import find_bundle
from models.data.images import load_image
from models.data.sources import read_examples
from models.evaluation.classifiers import Evaluation
from models.inference.classifier import Classifier
from models.inference.pictures.preprocessing import resize
from models.inference.runtime.networks import choose_device
from worker.cli.common import print_table

CHANGES = {
    "128 pixels": lambda picture: resize(picture, 128),
    "closer": lambda picture: picture[tuple(slice(length // 8, -length // 8) for length in picture.shape[:2])],
    "warmer": lambda picture: (picture * np.float32([1.1, 0.97, 0.85])).clip(0, 1),
    "cooler": lambda picture: (picture * np.float32([0.88, 1, 1.12])).clip(0, 1),
    "darker": lambda picture: picture * np.float32(0.4),
}


def main(model, source, split, *changes):
    bundle = find_bundle(model)
    manifest, reader = (
        bundle.manifest,
        Classifier(bundle, backbones.verified(bundle.manifest.backbone), choose_device("auto")),
    )
    examples = read_examples([Path(source)], registry.task(manifest.task).module("labels").VOCABULARY)
    rows = []
    for name in changes or CHANGES:

        def load(file, change=CHANGES[name]):
            return change(load_image(file, manifest.preprocessing.colour))

        got = Evaluation.run(reader, [one for one in examples if one.split == split], load).figures(manifest.labels)
        ill = f"{got.declined_with_finding} of {got.with_finding}"
        others = f"{got.declined - got.declined_with_finding} of {got.images - got.with_finding}"
        first, *more = got.labels.values()
        rows.append(
            (name, got.mean_auc, *([None] * 2 if more else [first.sensitivity, first.specificity]), ill, others)
        )
    print_table(("change", "AUC", "sensitivity", "specificity", "declined with a finding", "with none"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
