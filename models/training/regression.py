"""The logistic regression that every suitability head is fitted with."""

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

_INVERSE_PENALTY = 0.01


def regress(features: NDArray[np.float32], classes: NDArray[np.generic]) -> dict[str, NDArray[np.float64]]:
    """For each class, its weights and then its bias. Every class counts the same, however many images it has.

    Of two classes, only the one that sorts last is given, and its logit is against the other.
    """
    spread = features.std(axis=0) + 1e-6
    fitted = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", max_iter=500)
    fitted.fit(features / spread, classes)
    rows = np.column_stack([fitted.coef_ / spread, fitted.intercept_])
    return dict(zip(map(str, fitted.classes_[-len(rows) :]), rows, strict=True))
