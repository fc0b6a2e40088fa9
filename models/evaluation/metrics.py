"""Figures for each column of scores, with bootstrap intervals. scikit-learn's are too slow to resample."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from models.bundle.manifest import Estimate

Truth = NDArray[np.bool_]
Scores = NDArray[np.floating]
Metric = Callable[[Truth, Scores], Scores]
"""One figure for each column, or NaN where it is undefined."""

_RESAMPLES = 1000


def aucs(truth: Truth, scores: Scores) -> Scores:
    positives = truth.sum(axis=0)
    wins = (rankdata(scores, axis=0) * truth).sum(axis=0) - positives * (positives + 1) / 2
    return _ratio(wins, positives * (len(truth) - positives))


def mean_auc(truth: Truth, scores: Scores) -> Scores:
    """Of the columns that have both classes."""
    values = aucs(truth, scores)
    return _ratio(np.nansum(values, keepdims=True), np.isfinite(values).sum())


def average_precisions(truth: Truth, scores: Scores) -> Scores:
    hits = rankdata(np.where(truth, -scores, np.inf), "max", axis=0)
    return _ratio((hits / rankdata(-scores, "max", axis=0) * truth).sum(axis=0), truth.sum(axis=0))


def sensitivities(truth: Truth, flags: Scores) -> Scores:
    """`flags` is 1 or 0, or NaN in a column with no threshold."""
    return _ratio((flags * truth).sum(axis=0), truth.sum(axis=0))


def specificities(truth: Truth, flags: Scores) -> Scores:
    return sensitivities(~truth, 1 - flags)


def f1_scores(truth: Truth, flags: Scores) -> Scores:
    return _ratio(2 * (flags * truth).sum(axis=0), flags.sum(axis=0) + truth.sum(axis=0))


def accuracies(truth: Truth, flags: Scores) -> Scores:
    return np.asarray(1 - np.abs(flags - truth).mean(axis=0))


def estimates(metric: Metric, truth: Truth, scores: Scores, groups: Sequence[str]) -> list[Estimate | None]:
    """Patients are resampled whole, since their images are alike."""
    members: dict[str, list[int]] = {}
    for row, group in enumerate(groups):
        members.setdefault(group, []).append(row)
    patients = [np.array(rows) for rows in members.values()]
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
    return np.asarray(above / np.where(below, below, np.nan))


def _estimate(value: float, draws: Scores) -> Estimate | None:
    if np.isnan(value):
        return None
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return Estimate(value=round(value, 4), low=round(low, 4), high=round(high, 4))
