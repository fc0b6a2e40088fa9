"""How often whole slides or recordings are flagged, on ones that are composed from the images of one split.

python -m benchmarks.composed_studies colon test ebhi-seg=270 kather2016=74.25
python -m benchmarks.composed_studies capsule test capsule

A source of slides is given with the width of its images, in microns. Its images are laid side by side, and the
fields fall across their edges. Blocks of 5 x 5 fields are read as a slide is, and larger slides are random
arrangements of those blocks. A focus is a square of 0.5 mm, at a random place.

A recording is a random sequence of frames without bleeding. A bleed is six random bleeding frames in a row.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.shipped import classifier_of, examples_of
from models.data.augmentation import to_pixels
from models.data.examples import NO_FINDING
from models.data.images import load_image
from models.evaluation.study_rules import BLEED_FRAMES, BLOCK, LARGE_BLOCKS, LONG_FRAMES, SlideComposer
from models.inference.frames import FrameScan, sustained_scores
from models.inference.tiles import slide_score
from worker.cli.common import print_table

STUDIES = 200
BLOCKS = 32
SLIDE_BLOCKS = (1, 2, 4, LARGE_BLOCKS)
RECORDING_FRAMES = (100, 1000, 10_000, LONG_FRAMES)


def pixels_of(examples, with_finding):
    return [to_pixels(load_image(one.file, True)) for one in examples if (NO_FINDING not in one.labels) == with_finding]


def slides(classifier, examples, microns, rng):
    """For each size: its name, and the grids of scores of slides without disease and with a focus."""
    composer = SlideComposer(classifier, examples, partial(load_image, colour=True), microns, rng)
    blocks, foci = [composer.block() for _ in range(BLOCKS)], [composer.focus() for _ in range(STUDIES)]
    for count in SLIDE_BLOCKS:
        clear = [composer.arranged(blocks, count) for _ in foci]
        ill = [slide.copy() for slide in clear]
        for slide, focus in zip(ill, foci, strict=True):
            top, left = rng.integers(len(slide) - len(focus) + 1, size=2)
            slide[top : top + len(focus), left : left + len(focus)] = focus
        yield f"{count * BLOCK * classifier.manifest.scale.field_microns / 1000:.1f} mm", clear, ill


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


def study_score(manifest, values):
    """The score of a slide from its grid of fields, or of a recording from its row of frames."""
    rule, label = manifest.study_rule, manifest.labels[0]
    if manifest.reads == "tiles":
        return slide_score(values, rule, label)
    return sustained_scores(values[:, None], rule, label).max()


def shares(manifest, studies):
    """The shares of the studies that are flagged, that are listed, and that their highest score would flag."""
    label = manifest.labels[0]
    scores = [study_score(manifest, study) for study in studies]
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
