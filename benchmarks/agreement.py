"""The served precision against float32, on the published files.

python -m benchmarks.agreement ORIGINALS [SPLIT]

ORIGINALS holds a folder for each data set in `DATA`. The default split is `test`.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.shipped import classifier_of, examples_of
from models.bundle.manifest import reaches
from models.data.images import load_image
from models.inference import threads
from worker.cli.common import print_table

DATA = {
    "chest": ("chestxray14", "chestxray14-radiologists", "chestxray14-128"),
    "colon": ("ebhi-seg", "kather2016"),
    "capsule": ("capsule",),
    "skin": ("isic2016", "isic-more", "ham10000"),
}
COLUMNS = ("bundle", "data", "precision", "images", "as in float32", "largest change", "flags", "flags that differ")


def measured(exact, source, split):
    """One row of the table."""
    served, manifest = exact.at("auto"), exact.manifest

    def both(example):
        picture = load_image(example.file, manifest.preprocessing.colour)
        return exact.read(picture), served.read(picture)

    pairs = list(threads.in_order(both, examples_of(manifest.task, source, split), exact.at_once))
    scores = np.array([[one.scores for one in pair] for pair in pairs]).swapaxes(0, 1)
    flags = reaches(scores, np.array([label.threshold or np.inf for label in manifest.labels]))
    listed = flags | reaches(scores, np.array([label.borderline_threshold or np.inf for label in manifest.labels]))
    return (
        *(manifest.name, source.name, served.precision, len(pairs)),
        f"{np.mean([one == other for one, other in pairs]):.0%}",
        f"{np.ptp(scores, axis=0).max():.4f}",
        *(flags[0].sum(), (flags[0] != flags[1]).sum(), listed[0].sum(), (listed[0] != listed[1]).sum()),
        sum(bool(one.refusal) != bool(other.refusal) for one, other in pairs),
    )


def main(originals, split="test"):
    rows = []
    for model, names in DATA.items():
        exact, sources = classifier_of(model), (Path(originals, name) for name in names)
        rows += [measured(exact, source, split) for source in sources if examples_of(model, source, split)]
    print_table((*COLUMNS, "listed", "listings that differ", "declines that differ"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
