"""Figures for each column of scores, with bootstrap intervals. scikit-learn's are too slow to resample."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from models.bundle.manifest import Estimate

Truth = NDArray[np.bool_]
Scores = NDArray[np.floating]
Metric = Callable[[Truth, Scores], Scores]
"""A function that gives one figure for each column, or NaN where it is undefined."""

MIN_PATIENTS = 10
"""With fewer patients or slides than this, a bootstrap interval is far too narrow, so none is given."""
_RESAMPLES = 1000
_MOST_UNDEFINED = 0.01
"""Nor is one given if more of the resamples than this leave the figure undefined.

That happens when fewer than about five patients have the finding.
"""


def aucs(truth: Truth, scores: Scores) -> Scores:
    """The area under the ROC curve of each column."""
    positives = truth.sum(axis=0)
    wins = (rankdata(scores, axis=0) * truth).sum(axis=0) - positives * (positives + 1) / 2
    return _ratio(wins, positives * (len(truth) - positives))


def mean_auc(truth: Truth, scores: Scores) -> Scores:
    """The mean AUC of the columns that have both classes."""
    values = aucs(truth, scores)
    return _ratio(np.nansum(values, keepdims=True), np.isfinite(values).sum())


def average_precisions(truth: Truth, scores: Scores) -> Scores:
    """The average precision of each column."""
    hits = rankdata(np.where(truth, -scores, np.inf), "max", axis=0)
    return _ratio((hits / rankdata(-scores, "max", axis=0) * truth).sum(axis=0), truth.sum(axis=0))


def sensitivities(truth: Truth, flags: Scores) -> Scores:
    """The share of each column's cases that is flagged. `flags` is 1 or 0, or NaN in a column with no threshold."""
    return _ratio((flags * truth).sum(axis=0), truth.sum(axis=0))


def specificities(truth: Truth, flags: Scores) -> Scores:
    """The share of each column's other images that is not flagged."""
    return sensitivities(~truth, 1 - flags)


def f1_scores(truth: Truth, flags: Scores) -> Scores:
    """The F1 score of each column."""
    return _ratio(2 * (flags * truth).sum(axis=0), flags.sum(axis=0) + truth.sum(axis=0))


def accuracies(truth: Truth, flags: Scores) -> Scores:
    """The share of each column's images that is judged rightly."""
    return np.asarray(1 - np.abs(flags - truth).mean(axis=0))


def estimates(metric: Metric, truth: Truth, scores: Scores, groups: Sequence[str]) -> list[Estimate | None]:
    """A metric for each column, with its 95% interval. Patients are resampled whole, since their images are alike."""
    members: dict[str, list[int]] = {}
    for row, group in enumerate(groups):
        members.setdefault(group, []).append(row)
    patients = [np.array(rows) for rows in members.values()]
    if len(patients) < MIN_PATIENTS:
        return [_estimate(value, None) for value in metric(truth, scores)]
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(_RESAMPLES):
        rows = np.concatenate([patients[index] for index in rng.integers(len(patients), size=len(patients))])
        draws.append(metric(truth[rows], scores[rows]))
    return [_estimate(*column) for column in zip(metric(truth, scores), np.transpose(draws), strict=True)]


def share(
    parts: NDArray[np.integer | np.bool_], wholes: NDArray[np.integer | np.bool_], groups: Sequence[str]
) -> Estimate | None:
    """The sum of each image's part over the sum of its whole, such as its right flags over its flags."""

    def of_rows(_: Truth, counts: Scores) -> Scores:
        return _ratio(counts[:, :1].sum(axis=0), counts[:, 1:].sum(axis=0))

    return estimates(of_rows, wholes > 0, np.column_stack([parts, wholes]).astype(float), groups)[0]


def _ratio(above: NDArray[np.number], below: NDArray[np.number] | np.number) -> Scores:
    """The quotient, with NaN where the divisor is 0."""
    return np.asarray(above / np.where(below, below, np.nan))


def _estimate(value: float, draws: Scores | None) -> Estimate | None:
    if np.isnan(value):
        return None
    if draws is None or np.isnan(draws).mean() > _MOST_UNDEFINED:
        return Estimate(value=round(value, 4), low=None, high=None)
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return Estimate(value=round(value, 4), low=round(low, 4), high=round(high, 4))
