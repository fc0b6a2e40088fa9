"""Does a heat map point at what raised the score?

python -m benchmarks.occlusion chest ORIGINALS/chestxray14

For each flag on the test split, a square a quarter as wide as the image is filled with its own mean: once where the map
is hottest, and once at a random place that does not overlap that one. The drops are those of the score.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.bundle import registry
from models.data.images import load_image
from models.data.sources import read_examples
from models.inference.pictures.preprocessing import frame_of, resize
from worker.cli.common import print_table
from worker.cli.making import load_reader

GRID, SQUARE = 16, 4


def hidden(picture, corner):
    copy, cell = picture.copy(), len(picture) / GRID
    square = copy[tuple(slice(round(start * cell), round((start + SQUARE) * cell)) for start in corner)]
    square[:] = square.mean(axis=(0, 1))
    return copy


def trial(reader, examples):
    """For each finding, a row for each flag: the drop with the hottest square hidden, and with the other."""
    manifest, drops, rng = reader.manifest, defaultdict(list), np.random.default_rng(0)
    reader.heat_maps = True
    for example in examples:
        whole = load_image(example.file, manifest.preprocessing.colour)
        picture = resize(whole[frame_of(whole, manifest.preprocessing)], manifest.preprocessing.side)
        verdict = reader.read(picture)
        for column, heat in verdict.heat.items():
            sums = sliding_window_view(resize(heat, GRID), (SQUARE, SQUARE)).sum(axis=(2, 3))
            corners = np.argwhere(np.isfinite(sums))
            hottest = corners[sums.argmax()]
            other = rng.choice(corners[np.abs(corners - hottest).max(axis=1) >= SQUARE])
            after = reader.read_batch([hidden(picture, hottest), hidden(picture, other)])
            drops[manifest.labels[column].name].append([verdict.scores[column] - one.scores[column] for one in after])
    return {label: np.array(rows) for label, rows in drops.items()}


def main(model, source):
    reader = load_reader(model, None).at("auto")
    examples = read_examples([Path(source)], registry.task(reader.manifest.task).module("labels").VOCABULARY)
    rows = []
    for label, drops in sorted(trial(reader, [one for one in examples if one.split == "test"]).items()):
        gain = drops[:, 0] - drops[:, 1]
        interval = f"{gain.mean():.3f} ± {1.96 * gain.std(ddof=1) / len(gain) ** 0.5:.3f}"
        rows.append(
            (label, len(drops), *(f"{mean:.3f}" for mean in drops.mean(axis=0)), interval, f"{(gain > 0).mean():.0%}")
        )
    print_table(("finding", "flags", "drop, hottest", "drop, other", "difference (95%)", "hottest drops more"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
