"""How often whole slides or recordings are flagged, on ones that are composed from the images of one split.

python -m benchmarks.composed_studies colon test ebhi-seg=270 kather2016=74.25
python -m benchmarks.composed_studies capsule test capsule

A source of slides is given with the width of its images, in microns. Its images are laid side by side, and the
fields fall across their edges. Blocks of 5 x 5 fields are read as a slide is, and larger slides are random
arrangements of those blocks. A focus is a square of 0.5 mm, at a random place.

A recording is a random sequence of frames without bleeding. A bleed is six random bleeding frames in a row.
"""

import math
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.shipped import classifier_of, examples_of
from models.data.augmentation import to_pixels
from models.data.examples import NO_FINDING
from models.data.images import load_image
from models.evaluation.study_rules import BLEED_FRAMES, FOCUS_MICRONS, study_score
from models.inference.frames import FrameScan
from models.inference.tiles import Grid, TileScan
from worker.cli.common import print_table

STUDIES = 200
FIELD_PIXELS = 224
BLOCK, BLOCKS, FOCI = 5, 32, 60
SLIDE_BLOCKS = (1, 2, 4, 8)
RECORDING_FRAMES = (100, 1000, 10_000, 60_000)


def pixels_of(examples, with_finding):
    return [to_pixels(load_image(one.file, True)) for one in examples if (NO_FINDING not in one.labels) == with_finding]


def mosaic(images, side, rng):
    """A square of `side` pixels, cut at a random place from random images that lie side by side."""
    width = len(images[0])
    count = math.ceil(side / width) + 1
    rows = [np.hstack([images[n] for n in rng.integers(len(images), size=count)]) for _ in range(count)]
    top, left = rng.integers(width, size=2)
    return np.vstack(rows)[top : top + side, left : left + side]


def field_scores(classifier, picture):
    grid = Grid(picture.shape[:2], (FIELD_PIXELS, FIELD_PIXELS))
    return TileScan.run(classifier, grid, lambda y, x, height, width: picture[y : y + height, x : x + width]).values


def slides(classifier, examples, microns, rng):
    """For each size: its name, and the grids of scores of slides without disease and with a focus."""
    field_microns = classifier.manifest.scale.field_microns
    width, focus = (round(FIELD_PIXELS * length / field_microns) for length in (microns, FOCUS_MICRONS))
    healthy, tumour = (
        [np.asarray(Image.fromarray(one).resize((width, width))) for one in pixels_of(examples, with_finding)]
        for with_finding in (False, True)
    )
    blocks = [field_scores(classifier, mosaic(healthy, BLOCK * FIELD_PIXELS, rng)) for _ in range(BLOCKS)]
    foci, across = [], math.ceil(focus / FIELD_PIXELS) + 1
    for _ in range(FOCI):
        picture, (top, left) = mosaic(healthy, across * FIELD_PIXELS, rng), rng.integers(FIELD_PIXELS, size=2)
        picture[top : top + focus, left : left + focus] = mosaic(tumour, focus, rng)
        foci.append(field_scores(classifier, picture))
    for count in SLIDE_BLOCKS:
        clear, ill = [], []
        for number in range(STUDIES):
            drawn = [np.rot90(blocks[rng.integers(BLOCKS)], rng.integers(4)) for _ in range(count**2)]
            clear.append(np.block([drawn[row * count : (row + 1) * count] for row in range(count)]))
            ill.append(clear[-1].copy())
            top, left = rng.integers(count * BLOCK - across + 1, size=2)
            ill[-1][top : top + across, left : left + across] = foci[number % FOCI]
        yield f"{count * BLOCK * field_microns / 1000:.1f} mm", clear, ill


def recordings(classifier, examples, rng):
    """For each length: its name, and the scores of the frames that are read, without a bleed and with one."""
    healthy, bleeding = (
        FrameScan.run(classifier, len(frames), frames).scores[:, 0]
        for frames in (pixels_of(examples, False), pixels_of(examples, True))
    )
    for length in RECORDING_FRAMES:
        clear = rng.choice(healthy, (STUDIES, length))
        ill = clear.copy()
        for frames in ill:
            start = rng.integers(length - BLEED_FRAMES + 1)
            frames[start : start + BLEED_FRAMES] = rng.choice(bleeding, BLEED_FRAMES)
        yield f"{length} frames", *([frames[np.isfinite(frames)] for frames in part] for part in (clear, ill))


def shares(manifest, studies):
    """The shares of the studies that are flagged, that are listed, and that their highest score would flag."""
    label = manifest.labels[0]
    scores = [study_score(study, manifest.study_rule) for study in studies]
    highest = [np.nanmax(study) for study in studies]
    chosen = (map(label.flags, scores), map(label.lists, scores), map(label.flags, highest))
    return [f"{np.mean(list(part)):.1%}" for part in chosen]


def main(model, split, *sources):
    classifier, rows = classifier_of(model).at("auto"), []
    manifest = classifier.manifest
    for source in sources:
        folder, _, microns = source.partition("=")
        examples, rng = examples_of(manifest.task, folder, split), np.random.default_rng(0)
        if manifest.reads == "tiles":
            sizes = slides(classifier, examples, float(microns), rng)
        else:
            sizes = recordings(classifier, examples, rng)
        for size, clear, ill in sizes:
            rows.append((Path(folder).name, size, *shares(manifest, clear), *shares(manifest, ill)[:2]))
    print(manifest.study_rule)
    print_table(("source", "size", "no disease: flagged", "listed", "by highest", "disease: flagged", "listed"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
