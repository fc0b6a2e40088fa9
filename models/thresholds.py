"""Thresholds, from images that are not in the test split."""

from collections.abc import Sequence

import numpy as np

from models.metrics import Scores, Truth, aucs, estimates

MIN_IMAGES = 10
"""With a finding, and with none."""
NORMAL_FLAGGED = 0.12
_STEP = 1e-4
"""Scores are given to four decimals."""


def choose_thresholds(
    truth: Truth, scores: Scores, normal: Truth, groups: Sequence[str], sensitivity: float | None = None
) -> list[float | None]:
    """The highest that reach `sensitivity`. Without one, the findings share a budget of false flags equally.

    None, for not assessed, where there are too few images or the AUC cannot be told from chance.
    """
    clear = scores[normal]
    assessed = [
        min(len(clear), positives) >= MIN_IMAGES and auc is not None and auc.low > 0.5
        for positives, auc in zip(truth.sum(axis=0), estimates(aucs, truth, scores, groups), strict=True)
    ]
    # Each image's best place among the normal ones, in any finding that is assessed.
    places = (-clear[:, assessed]).argsort(axis=0).argsort(axis=0).min(axis=1, initial=len(clear) - 1)
    false_flags = int(np.quantile(places, NORMAL_FLAGGED, method="lower")) if len(clear) else 0

    def threshold(column: int) -> float:
        if sensitivity is None:
            return round(float(np.sort(clear[:, column])[-false_flags - 1]) + _STEP, 4)
        return -float(np.quantile(-scores[truth[:, column], column], sensitivity, method="inverted_cdf"))

    return [threshold(column) if wanted else None for column, wanted in enumerate(assessed)]
