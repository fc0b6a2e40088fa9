"""Thresholds for many findings at once, from validation data."""

from collections.abc import Sequence

import numpy as np

from models.metrics import Scores, Truth, auc_estimates

MIN_POSITIVES = 10
FLAGS_WITHOUT_FINDING = 1.0
_STEP = 1e-4
"""Scores are given to four decimals."""


def choose_thresholds(truth: Truth, scores: Scores, groups: Sequence[str]) -> list[float | None]:
    """The assessed findings share equally a budget of false flags on images that have no finding.

    None, for not assessed, where there are too few positives or the AUC cannot be told from chance.
    """
    estimates, _ = auc_estimates(truth, scores, groups)
    clear = scores[~truth.any(axis=1)]
    assessed = [
        len(clear) >= MIN_POSITIVES and positives >= MIN_POSITIVES and auc is not None and auc.low > 0.5
        for positives, auc in zip(truth.sum(axis=0), estimates, strict=True)
    ]
    # With few findings assessed the budget would allow each to flag most images.
    allowed = int(len(clear) * min(FLAGS_WITHOUT_FINDING / max(sum(assessed), 1), 0.1))
    return [
        round(float(np.sort(column)[-allowed - 1]) + _STEP, 4) if wanted else None
        for wanted, column in zip(assessed, clear.T, strict=True)
    ]
