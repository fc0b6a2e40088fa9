"""Figures for each column of scores, with bootstrap intervals. scikit-learn's are too slow to resample."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.bundle.manifest import Estimate

Truth = NDArray[np.bool_]
Scores = NDArray[np.floating]
Weights = NDArray[np.floating] | float
"""For each image and column, how many studies it stands for. With 0 it is left out, since nobody judged it."""
Metric = Callable[[Truth, Scores, Weights], Scores]
"""A function that gives one figure for each column, or NaN where it is undefined."""

MIN_PATIENTS = 10
"""With fewer patients or slides than this, a bootstrap interval is far too narrow, so none is given."""
_RESAMPLES = 1000
_MOST_UNDEFINED = 0.01
"""Nor is one given if more of the resamples than this leave the figure undefined.

That happens when fewer than about five patients have the finding.
"""


def aucs(truth: Truth, scores: Scores, weights: Weights = 1.0) -> Scores:
    """The area under the ROC curve of each column."""
    positive, negative = truth * weights, ~truth * weights
    below, up_to = _cumulated(scores, negative)
    return _ratio((positive * (below + up_to) / 2).sum(axis=0), positive.sum(axis=0) * negative.sum(axis=0))


def mean_auc(truth: Truth, scores: Scores, weights: Weights = 1.0) -> Scores:
    """The mean AUC of the columns that have both classes."""
    values = aucs(truth, scores, weights)
    return _ratio(np.nansum(values, keepdims=True), np.isfinite(values).sum())


def average_precisions(truth: Truth, scores: Scores, weights: Weights = 1.0) -> Scores:
    """The average precision of each column."""
    positive = truth * weights
    (_, hits), (_, misses) = _cumulated(-scores, positive), _cumulated(-scores, ~truth * weights)
    return _ratio(np.nansum(positive * _ratio(hits, hits + misses), axis=0), positive.sum(axis=0))


def _cumulated(scores: Scores, weights: Scores) -> tuple[Scores, Scores]:
    """For each score, the weight in its column of the lower scores, and of those that are not higher."""
    below, up_to = np.empty(scores.shape), np.empty(scores.shape)
    for column, own in enumerate(scores.T):
        _, levels = np.unique(own, return_inverse=True)
        at_level = np.bincount(levels, weights[:, column])
        up_to[:, column] = at_level.cumsum()[levels]
        below[:, column] = up_to[:, column] - at_level[levels]
    return below, up_to


def sensitivities(truth: Truth, flags: Scores, weights: Weights = 1.0) -> Scores:
    """The share of each column's cases that is flagged. `flags` is 1 or 0, or NaN in a column with no threshold."""
    return _ratio((flags * truth * weights).sum(axis=0), (truth * weights).sum(axis=0))


def specificities(truth: Truth, flags: Scores, weights: Weights = 1.0) -> Scores:
    """The share of each column's other images that is not flagged."""
    return sensitivities(~truth, 1 - flags, weights)


def f1_scores(truth: Truth, flags: Scores, weights: Weights = 1.0) -> Scores:
    """The F1 score of each column."""
    return _ratio(2 * (flags * truth * weights).sum(axis=0), (flags * weights + truth * weights).sum(axis=0))


def accuracies(truth: Truth, flags: Scores, weights: Weights = 1.0) -> Scores:
    """The share of each column's images that is judged rightly."""
    return sensitivities(np.ones_like(truth), 1 - np.abs(flags - truth), weights)


def estimates(
    metric: Metric, truth: Truth, scores: Scores, groups: Sequence[str], weights: Weights = 1.0
) -> list[Estimate | None]:
    """A metric for each column, with its 95% interval."""
    weights = np.broadcast_to(weights, truth.shape)
    values, ends = metric(truth, scores, weights), intervals(metric, truth, scores, groups, weights)
    return [_estimate(value, *interval) for value, interval in zip(values, ends, strict=True)]


def intervals(metric: Metric, truth: Truth, scores: Scores, groups: Sequence[str], weights: Weights = 1.0) -> Scores:
    """The low and high end of each column's 95% interval, or NaN if it has none.

    Patients are resampled whole, since their images are alike.
    """
    members: dict[str, list[int]] = {}
    for row, group in enumerate(groups):
        members.setdefault(group, []).append(row)
    patients = [np.array(rows) for rows in members.values()]
    weights = np.broadcast_to(weights, truth.shape)
    if len(patients) < MIN_PATIENTS:
        return np.full((len(metric(truth, scores, weights)), 2), np.nan)
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(_RESAMPLES):
        rows = np.concatenate([patients[index] for index in rng.integers(len(patients), size=len(patients))])
        draws.append(metric(truth[rows], scores[rows], weights[rows]))
    return np.array([_ends(column) for column in np.transpose(draws)])


def share(parts: NDArray[Any], wholes: NDArray[Any], groups: Sequence[str]) -> Estimate | None:
    """The sum of each image's part over the sum of its whole, such as its right flags over its flags."""

    def of_rows(_truth: Truth, counts: Scores, _weights: Weights) -> Scores:
        return _ratio(counts[:, :1].sum(axis=0), counts[:, 1:].sum(axis=0))

    return estimates(of_rows, wholes > 0, np.column_stack([parts, wholes]).astype(float), groups)[0]


def _ratio(above: NDArray[np.number], below: NDArray[np.number] | np.number) -> Scores:
    """The quotient, with NaN where the divisor is 0."""
    return np.asarray(above / np.where(below, below, np.nan))


def _ends(draws: Scores) -> Scores:
    if np.isnan(draws).mean() > _MOST_UNDEFINED:
        return np.full(2, np.nan)
    return np.asarray(np.nanpercentile(draws, [2.5, 97.5]).round(4))


def _estimate(value: float, low: float, high: float) -> Estimate | None:
    """An interval of no width is left out. Six cases found of six resample to 1 every time, which proves nothing."""
    if np.isnan(value):
        return None
    if low < high:
        return Estimate(value=round(value, 4), low=low, high=high)
    return Estimate(value=round(value, 4), low=None, high=None)
