"""The service that says how well a bundle agrees with readers, allowing for how the studies were sampled.

Each figure is a ratio of weighted counts (see `weights`). Its 95% interval comes from drawing the shares within each
group of verdicts from their Jeffreys posterior. So a small sample of unflagged studies in which no miss was found still
gives a wide interval, where a bootstrap would give none.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, product

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from models.bundle.manifest import Estimate
from worker.admin.review.weights import JudgedResult, Weights, judged_results, weigh
from worker.db.tables import Assessment, ReaderVerdict
from worker.service import Service

_DRAWS = 2000
_MONTHS = 12
_CELLS = ((True, True), (True, False), (False, True), (False, False))
"""Pairs of flagged and present: a correct flag, a false flag, a miss, and a finding that is rightly not flagged."""


@dataclass(frozen=True)
class FindingAgreement:
    """One finding's verdicts. A figure is null if the verdicts, or the way they were sampled, leave it unknown."""

    label: str
    correct_flags: int
    false_flags: int
    misses: int
    judged: int
    allows_for_sampling: bool
    """False if the studies were chosen, and the verdicts say nothing of those that were not."""
    as_judged: Estimate | None
    """The share of the judged studies on which reader and model agree. It does not allow for the sampling."""
    agreement: Estimate | None
    flags_correct: Estimate | None
    sensitivity: Estimate | None
    specificity: Estimate | None


@dataclass(frozen=True)
class BundleAgreement:
    """A bundle's agreement with readers."""

    bundle: str
    results: int
    """The bundle's results from the day of the first judged one to that of the last."""
    judged: int
    drawn_flagged: int
    drawn_unflagged: int
    findings: list[FindingAgreement]
    finding: str | None
    months: dict[str, FindingAgreement]
    """The figures of `finding` for each of the last twelve months that have verdicts, as YYYY-MM."""


class AgreementService(Service):
    """Figures from readers' verdicts. They name no patient."""

    def judged_bundles(self) -> dict[str, tuple[str, int]]:
        """For each bundle that has verdicts: its model, and how many of its results were judged."""
        judged = Assessment.id.in_(select(ReaderVerdict.assessment_id))
        group = (Assessment.model, Assessment.bundle)
        with self.database.read() as session:
            rows = session.execute(select(*group, func.count()).where(judged).group_by(*group))
            return {bundle: (model, count) for model, bundle, count in rows}

    def of_bundle(self, bundle: str, finding: str | None = None) -> BundleAgreement:
        """The figures of each finding, and by month those of one: `finding`, or else the one most often flagged."""
        with self.database.read() as session:
            judged = judged_results(session, bundle)
            weights = weigh(session, bundle, judged)
            findings = figures(judged, weights)
            most_flagged = max(findings, key=lambda one: one.correct_flags + one.false_flags, default=None)
            finding = finding or (most_flagged.label if most_flagged else None)
            months = _by_month(session, bundle, judged, finding) if finding else {}
        drawn = Counter(one.flagged for one in judged if one.drawn)
        results = weights.results.total()
        return BundleAgreement(bundle, results, len(judged), drawn[True], drawn[False], findings, finding, months)


def figures(judged: Sequence[JudgedResult], weights: Weights, only: str | None = None) -> list[FindingAgreement]:
    """The figures of each assessed finding that has verdicts, or `only` of one."""
    counts = Counter(
        (label, one.flagged, label in one.drawn, one.flags[label], one.present[label])
        for one in judged
        for label in (one.present.keys() & {only} if only else one.present)
        if one.flags[label] is not None
    )
    found = []
    for label in dict.fromkeys(key[0] for key in counts):
        groups = {
            (stratum, drawn): np.array([counts[label, stratum, drawn, *cell] for cell in _CELLS])
            for stratum, drawn in product((True, False), repeat=2)
        }
        found.append(_of_finding(label, {key: cells for key, cells in groups.items() if cells.any()}, weights))
    return found


def _by_month(session: Session, bundle: str, judged: list[JudgedResult], label: str) -> dict[str, FindingAgreement]:
    in_order = sorted((one for one in judged if label in one.present), key=lambda one: one.day)
    months = [(month, list(of_month)) for month, of_month in groupby(in_order, key=lambda one: one.day[:7])]
    return {
        month: one
        for month, of_month in months[-_MONTHS:]
        for one in figures(of_month, weigh(session, bundle, of_month), label)
    }


def _of_finding(label: str, groups: dict[tuple[bool, bool], NDArray[np.int_]], weights: Weights) -> FindingAgreement:
    """`groups` has the four cells' counts by stratum, and by whether the studies were drawn."""
    generator = np.random.default_rng(0)
    as_judged, weighted = np.zeros((2, 1 + _DRAWS, 4))  # The first row is the estimate itself.
    for (stratum, drawn), cells in groups.items():
        prior = np.array([stratum, stratum, 1, 1]) / 2  # An unflagged study cannot have a flag.
        gammas = np.vstack([cells, generator.gamma(cells + prior, size=(_DRAWS, 4))])
        shares = gammas / gammas.sum(axis=1, keepdims=True)
        as_judged += shares * cells.sum()
        weighted += shares * (weights.rest(label, stratum) if drawn else cells.sum())
    correct, false, missed, quiet = weighted.T
    of_flags, of_all = weights.covers(label, True), weights.covers(label, True) and weights.covers(label, False)
    total = np.sum(list(groups.values()), axis=0)
    return FindingAgreement(
        label=label,
        correct_flags=int(total[0]),
        false_flags=int(total[1]),
        misses=int(total[2]),
        judged=int(total.sum()),
        allows_for_sampling=of_all,
        as_judged=_share(as_judged[:, 0] + as_judged[:, 3], as_judged[:, 1] + as_judged[:, 2]),
        agreement=_share(correct + quiet, false + missed) if of_all else None,
        flags_correct=_share(correct, false) if of_flags else None,
        sensitivity=_share(correct, missed) if of_all else None,
        specificity=_share(quiet, false) if of_all else None,
    )


def _share(part: NDArray[np.floating], rest: NDArray[np.floating]) -> Estimate | None:
    """A share with its interval, from the estimate in the first place and the draws after it."""
    if not part[0] + rest[0]:
        return None
    shares = part / (part + rest)
    low, high = np.percentile(shares[1:], [2.5, 97.5])
    value = float(shares[0])
    return Estimate(value=round(value, 4), low=round(min(low, value), 4), high=round(max(high, value), 4))
