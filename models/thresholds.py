"""Thresholds, from images that are not in the test split."""

from collections.abc import Sequence

import numpy as np

from models.metrics import Scores, Truth, aucs, estimates

MIN_IMAGES = 10
"""With a finding, and with none."""
FLAGS_WITHOUT_FINDING = 1.0
_STEP = 1e-4
"""Scores are given to four decimals."""


def choose_thresholds(
    truth: Truth, scores: Scores, groups: Sequence[str], sensitivity: float | None = None
) -> list[float | None]:
    """The highest that reach `sensitivity`. Without one, the findings share a budget of false flags equally.

    None, for not assessed, where there are too few images or the AUC cannot be told from chance.
    """
    clear = scores[~truth.any(axis=1)]
    assessed = [
        min(len(clear), positives) >= MIN_IMAGES and auc is not None and auc.low > 0.5
        for positives, auc in zip(truth.sum(axis=0), estimates(aucs, truth, scores, groups), strict=True)
    ]
    # With few findings assessed the budget would allow each to flag most images.
    false_flags = int(len(clear) * min(FLAGS_WITHOUT_FINDING / max(sum(assessed), 1), 0.1))

    def threshold(column: int) -> float:
        if sensitivity is None:
            return round(float(np.sort(clear[:, column])[-false_flags - 1]) + _STEP, 4)
        return -float(np.quantile(-scores[truth[:, column], column], sensitivity, method="inverted_cdf"))

    return [threshold(column) if wanted else None for column, wanted in enumerate(assessed)]
