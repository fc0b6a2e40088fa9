"""What a classifier does with each class of a data set, such as each tissue of Kather's tiles.

python -m benchmarks.other_laboratory colon kather2016 test
"""

import sys
from functools import partial

import numpy as np

from benchmarks.shipped import classifier_of, examples_of
from models.data.images import load_image
from models.evaluation.classifiers import Evaluation
from worker.cli.common import print_table


def main(model, source, split):
    classifier = classifier_of(model).at("auto")
    manifest = classifier.manifest
    examples = examples_of(manifest.task, source, split)
    evaluation = Evaluation.run(classifier, examples, partial(load_image, colour=manifest.preprocessing.colour))
    served = evaluation.served(manifest.labels)
    classes = np.array(["|".join(example.classes) for example in examples])
    columns = (evaluation.declined, served.flagged.any(axis=1), served.listed.any(axis=1))
    rows = [
        (name, int((classes == name).sum()), *(int(column[classes == name].sum()) for column in columns))
        for name in sorted(set(classes.tolist()))
    ]
    print_table(("class", "images", "declined", "flagged", "flagged or borderline"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
