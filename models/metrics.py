"""Area under the ROC curve, with bootstrap intervals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from models.manifest import Estimate

Truth = NDArray[np.bool_]
Scores = NDArray[np.floating]

_RESAMPLES = 1000


def aucs(truth: Truth, scores: Scores) -> Scores:
    """For each column, by rank sums, which is quick enough to resample. NaN where it lacks a class."""
    positives = truth.sum(axis=0)
    pairs = positives * (len(truth) - positives)
    wins = (rankdata(scores, axis=0) * truth).sum(axis=0) - positives * (positives + 1) / 2
    return np.asarray(wins / np.where(pairs, pairs, np.nan))


def mean_auc(truth: Truth, scores: Scores) -> float:
    return _mean(aucs(truth, scores))


def auc_estimates(truth: Truth, scores: Scores, groups: Sequence[str]) -> tuple[list[Estimate | None], Estimate | None]:
    """Each column's AUC, and their mean. Patients are resampled whole, since their images are alike."""
    names = np.asarray(groups)
    members = [np.flatnonzero(names == group) for group in dict.fromkeys(groups)]
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(_RESAMPLES):
        rows = np.concatenate([members[index] for index in rng.integers(len(members), size=len(members))])
        draws.append(aucs(truth[rows], scores[rows]))
    values = aucs(truth, scores)
    columns = [_estimate(value, column) for value, column in zip(values, np.transpose(draws), strict=True)]
    return columns, _estimate(_mean(values), np.array([_mean(draw) for draw in draws]))


def _mean(values: Scores) -> float:
    return np.nan if np.isnan(values).all() else float(np.nanmean(values))


def _estimate(value: float, draws: Scores) -> Estimate | None:
    if np.isnan(value):
        return None
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return Estimate(value=round(value, 4), low=round(low, 4), high=round(high, 4))
