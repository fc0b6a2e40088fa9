"""Calibrating the rule for whole slides or recordings, on studies that are composed from validation images.

No labelled whole study is at hand. A slide is composed of images that lie side by side, so that its fields fall across
their edges, and across the edge of a focus. A recording is a random sequence of frames.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from models import progress
from models.bundle.manifest import STEP, ConnectedMean, Label, Scale, StudyRule, SustainedMean
from models.data.augmentation import to_pixels
from models.data.examples import Example, Loader
from models.evaluation.classifiers import Evaluation
from models.evaluation.metrics import Scores
from models.inference.classifier import Classifier
from models.inference.frames import from_log_odds, log_odds, window_means
from models.inference.pictures.preprocessing import Pixels
from models.inference.tiles import Grid, TileScan, highest_mean

log = logging.getLogger(__name__)

Values = NDArray[np.float64]
"""The scores of a slide's fields, or of a recording's frames."""

FOCUS_MICRONS = 500
"""The width of the smallest focus of disease that a slide's rule is meant to find."""
BLEED_FRAMES = 6
"""The length of the shortest event that a recording's rule is meant to find."""
BLOCK = 5
"""Slides without disease are read in blocks of so many fields each way. Larger slides are arranged from those."""
LARGE_BLOCKS, LONG_FRAMES = 8, 60_000
"""The studies without disease that set the levels: slides of so many blocks each way, and recordings so long."""
_FIELD_PIXELS = 224
_MOST_IMAGES, _MOST_BLOCKS, _MOST_FOCI = 400, 32, 150
_STUDIES = 200
_ERRORS = 0.05
"""The share of the studies without disease that may be listed, and of those with disease that may be missed."""
_HIGHEST_FLOOR = 0.99
"""A threshold over this does not raise a level further, since hardly any mean would reach it."""
_MOST_STRETCH = 4
"""The levels are at most so many times closer than the thresholds. Else rounding errors would grow too much."""
_LEAST_FOUND = 0.8
"""A model declines whole slides unless this share of the foci scores higher than nearly all slides without disease."""


@dataclass
class SlideComposer:
    """Composes parts of slides from images of one width, and reads them as a slide is read."""

    classifier: Classifier
    examples: Sequence[Example]
    load: Loader
    microns: float
    """The width of the images."""
    rng: np.random.Generator

    def __post_init__(self) -> None:
        scale = self.classifier.manifest.scale
        assert scale is not None
        self._width = round(_FIELD_PIXELS * self.microns / scale.field_microns)
        self._focus = round(_FIELD_PIXELS * _focus_fields(scale))
        self.healthy, self.ill = self._images(with_finding=False), self._images(with_finding=True)

    def block(self) -> Values:
        """The scores of a block of fields without disease."""
        return self._read(self._mosaic(self.healthy, BLOCK * _FIELD_PIXELS))

    def focus(self) -> Values:
        """The scores of the fields in and around a square of disease, which lies at a random place."""
        picture = self._mosaic(self.healthy, (math.ceil(self._focus / _FIELD_PIXELS) + 1) * _FIELD_PIXELS)
        top, left = self.rng.integers(_FIELD_PIXELS, size=2)
        picture[top : top + self._focus, left : left + self._focus] = self._mosaic(self.ill, self._focus)
        return self._read(picture)

    def arranged(self, blocks: Sequence[Values], across: int) -> Values:
        """A slide of so many random blocks each way, each turned at random."""
        rng = self.rng
        drawn = [np.rot90(blocks[int(rng.integers(len(blocks)))], int(rng.integers(4))) for _ in range(across**2)]
        return np.block([drawn[row * across : (row + 1) * across] for row in range(across)])

    def _images(self, with_finding: bool) -> list[Pixels]:
        finding = self.classifier.manifest.labels[0].name
        chosen = [one for one in self.examples if (finding in one.labels) == with_finding]
        some = chosen[:: math.ceil(len(chosen) / _MOST_IMAGES) or 1]
        images = (Image.fromarray(to_pixels(self.load(one.file))).convert("RGB") for one in some)
        return [np.asarray(image.resize((self._width, self._width))) for image in images]

    def _mosaic(self, images: Sequence[Pixels], side: int) -> Pixels:
        """A square of `side` pixels, cut at a random place from random images that lie side by side."""
        count = math.ceil(side / self._width) + 1
        rows = [np.hstack([images[n] for n in self.rng.integers(len(images), size=count)]) for _ in range(count)]
        top, left = self.rng.integers(self._width, size=2)
        return np.vstack(rows)[top : top + side, left : left + side]

    def _read(self, picture: Pixels) -> Values:
        grid = Grid(picture.shape[:2], (_FIELD_PIXELS, _FIELD_PIXELS))
        return TileScan.run(
            self.classifier, grid, lambda y, x, down, right: picture[y : y + down, x : x + right]
        ).values


def calibrated_rule(classifier: Classifier, label: Label, validation: Evaluation, load: Loader) -> StudyRule | None:
    """The rule for whole studies, for the new thresholds of the first finding. A bundle with no rule gets none."""
    manifest = classifier.manifest
    if manifest.study_rule is None or label.threshold is None:
        return manifest.study_rule
    if manifest.scale:
        return _slide_rule(classifier.at("auto"), manifest.scale, label, validation.examples, load)
    scores, actual = validation.scores[:, 0], validation.truth([label])[:, 0]
    return recording_rule(scores[actual], scores[~actual], label)


def recording_rule(with_finding: Scores, without_finding: Scores, label: Label) -> SustainedMean:
    """The rule for recordings, from the scores of single frames."""
    rng = np.random.default_rng(0)
    clear = [window_means(rng.choice(without_finding, LONG_FRAMES), BLEED_FRAMES).max() for _ in range(_STUDIES)]
    bleeds = window_means(rng.choice(with_finding, (10 * _STUDIES, BLEED_FRAMES)), BLEED_FRAMES)
    highest_clear, lowest_ill = float(np.quantile(clear, 1 - _ERRORS)), float(np.quantile(bleeds, _ERRORS))
    return SustainedMean(extent=BLEED_FRAMES, finding=label.name, levels=_levels(highest_clear, lowest_ill, label))


def _slide_rule(
    classifier: Classifier, scale: Scale, label: Label, examples: Sequence[Example], load: Loader
) -> ConnectedMean:
    """The rule for slides. Images of each width make slides of their own, and the worst of them count."""
    log.info("reading slides that are composed from the validation images")
    extent = min(math.floor(_focus_fields(scale) ** 2), 5)
    by_width = defaultdict(list)
    for example in examples:
        by_width[scale.source_microns.get(example.source, scale.field_microns)].append(example)
    highest_clear, foci = 0.0, []
    for microns, alike in by_width.items():
        composer = SlideComposer(classifier, alike, load, microns, np.random.default_rng(0))
        if not composer.healthy:
            continue
        blocks = [composer.block() for _ in range(min(math.ceil(len(composer.healthy) / BLOCK), _MOST_BLOCKS))]
        clear = [highest_mean(composer.arranged(blocks, LARGE_BLOCKS), extent) or 0 for _ in range(_STUDIES)]
        highest_clear = max(highest_clear, float(np.quantile(clear, 1 - _ERRORS)))
        if count := min(len(composer.ill), _MOST_FOCI):
            foci.append(
                np.array(
                    [
                        highest_mean(composer.focus(), extent) or 0
                        for _ in progress.tracked(range(count), "Reading foci")
                    ]
                )
            )
    lowest_ill = min((float(np.quantile(means, _ERRORS)) for means in foci), default=0)
    found = min((np.mean(means > highest_clear) for means in foci), default=0)
    if declines := bool(found < _LEAST_FOUND):
        log.warning("whole slides will be declined: only %.0f%% of small foci stand out from other tissue", 100 * found)
    levels = _levels(highest_clear, lowest_ill, label)
    return ConnectedMean(extent=extent, finding=label.name, levels=levels, declines=declines)


def _focus_fields(scale: Scale) -> float:
    """The width of a composed focus, in fields. It is kept to what a few fields can show."""
    return min(max(FOCUS_MICRONS / scale.field_microns, 1.5), 4)


def _levels(highest_clear: float, lowest_ill: float, label: Label) -> tuple[float, float]:
    """The means at which a study is borderline and flagged.

    Borderline begins just above nearly all large studies without disease. A flag begins halfway from there to nearly
    all studies with disease, so that both kinds have room to differ on other patients. Neither is under the threshold
    of a single image, so that a flagged study has a flagged field or frame to show.
    """
    if lowest_ill <= highest_clear:
        log.warning("some composed studies with disease score like those without, and will not be flagged")
    least_lower, least_upper = (min(one or 0, _HIGHEST_FLOOR) for one in (label.borderline_threshold, label.threshold))
    lower = max(highest_clear + STEP, least_lower)
    halfway = float(from_log_odds(log_odds([highest_clear, lowest_ill]).mean()))
    upper = max(halfway, lower + STEP, least_upper)
    if label.borderline_threshold is not None:
        lower = min(lower, upper - (least_upper - least_lower) / _MOST_STRETCH)
    return round(lower, 4), round(upper, 4)
