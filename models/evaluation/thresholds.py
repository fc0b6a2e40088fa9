"""Thresholds, from images that are not in the test split."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from models.bundle.manifest import NEVER, STEP, Aims, reaches
from models.evaluation.metrics import Scores, Truth, Weights, aucs, intervals

MIN_IMAGES = 10
"""The fewest images with a finding, and with none, that support a threshold."""
_CUTS = 401
"""How many chances are tried for each level."""
_MIN_FLAGS = 8
"""Fewer flags say nothing of how often a finding's flags are right."""

Levels = tuple[float | None, float | None]
"""The thresholds for flagged and for borderline."""


def assessable(truth: Truth, scores: Scores, normal: Truth, groups: Sequence[str], weights: Weights = 1.0) -> Truth:
    """Which findings have enough images, and an AUC that can be told from chance."""
    judged = np.broadcast_to(weights, truth.shape) > 0
    enough = np.minimum((truth & judged).sum(axis=0), judged[normal].sum(axis=0)) >= MIN_IMAGES
    lowest = intervals(aucs, truth, scores, groups, weights)[:, 0]
    if (enough & np.isnan(lowest)).any():  # Too few patients for an interval, so each image counts as one.
        each_alone = [str(row) for row in range(len(truth))]
        lowest = np.where(np.isnan(lowest), intervals(aucs, truth, scores, each_alone, weights)[:, 0], lowest)
    return np.asarray(enough & (lowest > 0.5))


def for_sensitivity(
    truth: Truth,
    scores: Scores,
    assessed: Truth,
    sensitivity: float,
    listed_sensitivity: float | None = None,
    weights: Weights = 1.0,
) -> list[Levels]:
    """For each finding by itself, the highest thresholds at which these shares of its cases are flagged and listed.

    There is no borderline level if it would not be the lower one.
    """
    levels: list[Levels] = []
    for cases, own, wanted in zip((truth * weights).T, scores.T, assessed, strict=True):
        if not wanted:
            levels.append((None, None))
            continue
        upper = _reached_by(sensitivity, own, cases)
        lower = _reached_by(listed_sensitivity or sensitivity, own, cases)
        levels.append((upper, lower if lower < upper else None))
    return levels


def _reached_by(share: float, scores: Scores, weights: Scores) -> float:
    """The highest threshold that this share of the weighted scores reaches. It is never 0, which flags everything."""
    judged = weights > 0
    return max(-float(np.quantile(-scores[judged], share, method="inverted_cdf", weights=weights[judged])), STEP)


def for_whole_films(
    truth: Truth, scores: Scores, normal: Truth, assessed: Truth, aims: Aims, weights: Weights = 1.0
) -> list[Levels]:
    """Two levels for all findings together, since a reader meets the false flags of all of them on one worklist.

    Each level is one chance of being right, the same for every finding: no other way of spending a budget of false
    flags gets more flags right. A finding whose flags would too often be wrong there gets a higher threshold, or none.
    """
    weights = np.broadcast_to(weights, truth.shape)
    of_films = whole_film_weights(weights, assessed)
    normal = normal & (of_films > 0)
    if not assessed.any() or normal.sum() < MIN_IMAGES:
        return [(None, None)] * len(assessed)
    slope, offsets = _log_odds(truth, scores, assessed, weights)
    odds = slope * _logits(scores) + offsets
    cuts = np.quantile(odds[normal][:, assessed].max(axis=1), np.linspace(1, 0, _CUTS), method="higher")
    just_over_cuts = (expit((cuts[:, None] - offsets) / slope) + STEP).round(4).clip(max=NEVER)
    levels = np.where(assessed, just_over_cuts, NEVER)
    precise = np.column_stack(
        [_raised(*columns, aims.flags_right) for columns in zip(levels.T, truth.T, scores.T, weights.T, strict=True)]
    )

    def lowest(candidates: Scores, share: float) -> Scores:
        """The last row of thresholds that no more than that share of the normal films reaches."""
        reached = [(reaches(scores[normal], row) & assessed).any(axis=1) for row in candidates]
        kept = candidates[np.average(reached, axis=1, weights=of_films[normal]) <= share]
        return np.asarray(kept[-1] if len(kept) else candidates[0])

    upper = lowest(precise, aims.normal_flagged)
    lower = lowest(np.minimum(levels, upper), aims.normal_listed).clip(max=NEVER - STEP)
    pairs = zip(upper.tolist(), lower.tolist(), assessed, strict=True)
    return [(high, low) if wanted else (None, None) for high, low, wanted in pairs]


def whole_film_weights(weights: Scores, assessed: Truth) -> Scores:
    """The weight of each film as a whole. It is 0 unless every finding that can be flagged was judged."""
    return np.asarray(weights[:, assessed if assessed.any() else slice(None)].min(axis=1))


def _raised(thresholds: Scores, truth: Truth, scores: Scores, weights: Scores, share_right: float) -> Scores:
    """Each of one finding's thresholds, raised to the first at which enough of its flags are right."""
    candidates = np.unique(np.concatenate([thresholds, scores[truth]]))
    counted = np.column_stack([weights > 0, weights, weights * truth])
    seen, flags, right = np.transpose([counted[reaches(scores, one)].sum(axis=0) for one in candidates])
    good = np.append(candidates[(seen >= _MIN_FLAGS) & (right >= share_right * flags)], NEVER)
    return np.asarray(good[np.searchsorted(good, thresholds)])


def _logits(scores: Scores) -> Scores:
    return np.asarray(logit(scores.clip(STEP / 2, 1 - STEP / 2)))


def _log_odds(truth: Truth, scores: Scores, assessed: Truth, weights: Scores) -> tuple[float, Scores]:
    """One slope, and an offset for each finding, that turn logits into the log odds of being right.

    The offsets are held near each other, since a rare finding has too few films to set its own.
    """
    findings = np.tile(np.eye(assessed.sum()), (len(scores), 1))
    features = np.column_stack([_logits(scores[:, assessed]).ravel(), findings])
    fitted = LogisticRegression(C=0.3).fit(features, truth[:, assessed].ravel(), weights[:, assessed].ravel())
    offsets = np.zeros(len(assessed))
    offsets[assessed] = fitted.coef_[0, 1:] + fitted.intercept_
    return max(float(fitted.coef_[0, 0]), STEP), offsets
