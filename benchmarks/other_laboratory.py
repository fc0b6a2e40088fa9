"""A colon bundle on Kather's tiles: another laboratory, another scale, and tissues that it never saw.

python -m benchmarks.other_laboratory colon.ebhi ../shared/data/kather-samples.zip
"""

import sys
from functools import partial
from pathlib import Path

from models.bundle import backbones
from models.bundle.folders import find_bundle
from models.data.images import load_image
from models.data.sources import read_examples
from models.evaluation.classifiers import Evaluation
from models.inference.classifier import Classifier
from models.inference.runtime.networks import choose_device
from models.tasks.colon.labels import VOCABULARY
from worker.cli.common import print_table

TISSUES = {
    "tumour": ("tum", "01_tumor"),
    "mucosa": ("norm", "06_mucosa"),
    "fat": ("adi", "07_adipose"),
    "muscle": ("mus",),
    "stroma": ("str", "02_stroma"),
    "lymphocytes": ("lym", "04_lympho"),
}


def main(model: str, source: str) -> None:
    bundle = find_bundle(model)
    reader = Classifier(bundle, backbones.verified(bundle.manifest.backbone), choose_device("auto"))
    examples, labels = read_examples([Path(source)], VOCABULARY), bundle.manifest.labels
    load = partial(load_image, colour=True)
    parts = {
        tissue: Evaluation.run(reader, [example for example in examples if example.classes[0] in classes], load)
        for tissue, classes in TISSUES.items()
    }
    rows = []
    for tissue, part in parts.items():
        flagged = [verdict for verdict in part.verdicts if verdict.scores[0] >= labels[0].threshold]
        read, read_and_flagged = (sum(not one.refusal for one in verdicts) for verdicts in (part.verdicts, flagged))
        rows.append((tissue, len(part.examples), len(flagged), read, read_and_flagged))
    print_table(("tissue", "tiles", "over the threshold", "pass the check", "pass and are flagged"), rows)
    tumour, mucosa = parts["tumour"], parts["mucosa"]
    both = Evaluation([*tumour.examples, *mucosa.examples], [*tumour.verdicts, *mucosa.verdicts])
    print(f"Tumour against mucosa, with the suitability check off: AUC {both.figures(labels).mean_auc}")


if __name__ == "__main__":
    main(*sys.argv[1:])
