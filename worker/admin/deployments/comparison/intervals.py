"""Figures with their 95% intervals. They take the studies to be independent, and need no training library."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

_Z = 1.959964
_FEWEST_FOR_AUC = 5
"""With fewer studies than this that have the finding, or that lack it, an AUC gets no interval."""


@dataclass(frozen=True)
class Share:
    """So many studies of so many, with Wilson's score interval."""

    count: int
    total: int
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: NDArray[np.bool_]) -> Self | None:
        """The share of the values that are true. None if there are no values."""
        if not (total := len(hits)):
            return None
        count = int(hits.sum())
        centre, width = count + _Z**2 / 2, _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
        low, high = (abs(round((centre + side * width) / (total + _Z**2), 4)) for side in (-1, 1))
        return cls(count, total, round(count / total, 4), low, high)

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class Auc:
    """The area under a ROC curve, with DeLong's interval. That is taken on the logit scale, to stay in 0 to 1."""

    value: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, truth: NDArray[np.bool_], scores: NDArray[np.float64]) -> Self | None:
        """The AUC of scores. None unless some studies have the finding and some lack it."""
        cases, others = scores[truth], scores[~truth]
        if not (len(cases) and len(others)):
            return None
        places = _share_below(cases, others), 1 - _share_below(others, cases)
        value = float(places[0].mean())
        enough = min(len(cases), len(others)) >= _FEWEST_FOR_AUC
        error = math.sqrt(sum(one.var(ddof=1) / len(one) for one in places)) if enough else 0
        if error < 1e-9:  # No interval can be had for a perfect separation either.
            return cls(round(value, 4), None, None)
        logit, width = math.log(value / (1 - value)), _Z * error / (value * (1 - value))
        low, high = (round(1 / (1 + math.exp(-logit - side * width)), 4) for side in (-1, 1))
        return cls(round(value, 4), low, high)

    def __str__(self) -> str:
        return f"{self.value:.3f} ({'no interval' if self.low is None else f'{self.low:.3f} to {self.high:.3f}'})"


def sign_test(wins: int, losses: int) -> float:
    """McNemar's exact test: the two-sided chance of so uneven a count, if each were as likely to be right."""
    total = wins + losses
    scale = math.lgamma(total + 1) - total * math.log(2)
    chances = (math.exp(scale - math.lgamma(k + 1) - math.lgamma(total - k + 1)) for k in range(min(wins, losses) + 1))
    return min(2 * sum(chances), 1.0)


def _share_below(scores: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each score, the share of the others that is lower. An equal one counts as half."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (2 * len(ordered))
