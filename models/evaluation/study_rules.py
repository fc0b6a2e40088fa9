"""Calibrating the rule for whole slides or recordings, on studies that are composed from validation images.

No labelled whole study is at hand, so each image stands for one field or one frame.
"""

import math

import numpy as np

from models.bundle.manifest import ConnectedArea, Scale, StudyRule, reaches
from models.evaluation.metrics import Scores
from models.inference.frames import sustained_scores
from models.inference.tiles import slide_score

FOCUS_MICRONS = 500
"""The width of the smallest focus of disease that a slide's rule is meant to find."""
BLEED_FRAMES = 6
"""The length of the shortest event that a recording's rule is meant to find."""
_FOUND = 0.95
"""The share of the composed studies with such a focus or event that must be flagged."""
_LEAST_EXTENT = 2
"""One field or frame never flags a large study: among thousands, there is always a false one."""
_STUDIES = 1000
_MARGIN = 3
"""How many fields without disease lie on each side of a focus. A recording has ten times as many frames."""


def calibrated_rule(
    rule: StudyRule, scale: Scale | None, with_finding: Scores, without_finding: Scores, threshold: float
) -> StudyRule:
    """The rule with the largest extent that still flags nearly all studies with a small focus or a short event.

    A larger extent only ever flags fewer studies, so this one gives the fewest false flags.
    """
    shape: tuple[int, ...] = (BLEED_FRAMES,)
    margin = 10 * _MARGIN
    if scale:
        across = max(round(FOCUS_MICRONS / scale.field_microns), 1)
        shape, margin = (across, across), _MARGIN
    rng = np.random.default_rng(0)
    studies = rng.choice(without_finding, (_STUDIES, *(length + 2 * margin for length in shape)))
    inside = (slice(None), *(slice(margin, -margin) for _ in shape))
    studies[inside] = rng.choice(with_finding, (_STUDIES, *shape))

    chosen = rule.model_copy(update={"extent": _LEAST_EXTENT})
    for extent in range(_LEAST_EXTENT + 1, math.prod(shape) + 1):
        candidate = rule.model_copy(update={"extent": extent})
        large_study = candidate.model_copy(update={"share": 1})  # The relief for small studies is left out.
        scores = np.array([study_score(study, large_study) for study in studies])
        if reaches(scores, threshold).mean() < _FOUND:
            break
        chosen = candidate
    return chosen


def study_score(scores: Scores, rule: StudyRule) -> float:
    """The score of a slide from its grid of fields, or of a recording from its row of frames."""
    values = np.asarray(scores, np.float64)
    if isinstance(rule, ConnectedArea):
        return slide_score(values, rule)
    return float(sustained_scores(values[:, None], rule).max())
