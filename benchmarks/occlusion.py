"""An occlusion test: does a heat map point at what raised the score?

python -m benchmarks.occlusion chest ORIGINALS/chestxray14

For each flag on the test split, a square a quarter as wide as the image is filled with its own mean: once where the map
is hottest, and once at a random place that does not overlap that one. The table shows how far the score drops.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.bundle import registry
from models.data.images import load_image
from models.data.sources import read_examples
from models.inference.pictures.preprocessing import crop_of, resize
from worker.admin.bundles.catalog import load_classifier
from worker.cli.common import print_table
from worker.settings import Settings

GRID, SQUARE = 16, 4


def hidden(picture, corner):
    """Return a copy of the picture in which one square is filled with its own mean."""
    copy, cell = picture.copy(), len(picture) / GRID
    square = copy[tuple(slice(round(start * cell), round((start + SQUARE) * cell)) for start in corner)]
    square[:] = square.mean(axis=(0, 1))
    return copy


def score_drops(classifier, examples):
    """Return for each finding one row for each flag: the score's drop with the hottest square hidden, and the other."""
    manifest, drops, rng = classifier.manifest, defaultdict(list), np.random.default_rng(0)
    classifier.heat_maps = True
    for example in examples:
        whole = load_image(example.file, manifest.preprocessing.colour)
        picture = resize(whole[crop_of(whole, manifest.preprocessing)], manifest.preprocessing.side)
        prediction = classifier.read(picture)
        for column, heat in prediction.heat.items():
            sums = sliding_window_view(resize(heat, GRID), (SQUARE, SQUARE)).sum(axis=(2, 3))
            corners = np.argwhere(np.isfinite(sums))
            hottest = corners[sums.argmax()]
            other = rng.choice(corners[np.abs(corners - hottest).max(axis=1) >= SQUARE])
            after = classifier.read_batch([hidden(picture, hottest), hidden(picture, other)])
            before = prediction.scores[column]
            drops[manifest.labels[column].name].append([before - one.scores[column] for one in after])
    return {label: np.array(rows) for label, rows in drops.items()}


def main(model, source):
    """Print the table for one model, on the test split of one source."""
    classifier = load_classifier(Settings(), model).at("auto")
    examples = read_examples([Path(source)], registry.task(classifier.manifest.task).module("labels").VOCABULARY)
    rows = []
    for label, drops in sorted(score_drops(classifier, [one for one in examples if one.split == "test"]).items()):
        gain = drops[:, 0] - drops[:, 1]
        interval = f"{gain.mean():.3f} ± {1.96 * gain.std(ddof=1) / len(gain) ** 0.5:.3f}"
        rows.append(
            (label, len(drops), *(f"{mean:.3f}" for mean in drops.mean(axis=0)), interval, f"{(gain > 0).mean():.0%}")
        )
    print_table(("finding", "flags", "drop, hottest", "drop, other", "difference (95%)", "hottest drops more"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
