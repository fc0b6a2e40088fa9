"""The figures of a comparison. The fields of these classes are the keys of `wetread models compare --json`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.admin.deployments.comparison.intervals import Auc, Share, sign_test
from worker.admin.deployments.comparison.pairs import Pair, Reading

Side = Literal["live", "trial"]
Truth = Mapping[str, Mapping[str, bool]]
"""For each accession number, whether each labelled finding is present."""

_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class SideFigures:
    """What the live service, or the trial, did about one finding. A figure is None if there is nothing to count."""

    flagged: Share | None
    sensitivity: Share | None
    specificity: Share | None
    auc: Auc | None


@dataclass(frozen=True)
class WhoWasRight:
    """The labelled studies in which only one of the two flagged a finding."""

    live: int
    trial: int
    trial_share: Share
    p_value: float
    better: Side | None
    """The one that was right more often, if chance would rarely make it so."""


@dataclass(frozen=True)
class FindingComparison:
    """One finding, over the studies that both scored."""

    label: str
    live: SideFigures
    trial: SideFigures
    only_live: int
    only_trial: int
    present: int
    """How many of those studies are labelled as having it."""
    absent: int
    right: WhoWasRight | None


@dataclass(frozen=True)
class Disagreement:
    """A study in which the two differ in a flag, or that only one of them could read."""

    study_uid: str
    accession: str
    live_job: int
    trial_job: int
    live_status: str
    trial_status: str
    only_live: list[str]
    only_trial: list[str]
    right: dict[str, Side]
    """For each of those findings that is labelled, who was right."""

    @property
    def in_words(self) -> str:
        """How they differ."""
        if self.live_status != self.trial_status:
            return f"live: {self.live_status}; trial: {self.trial_status}"
        sides = (("live", self.only_live), ("trial", self.only_trial))
        return "; ".join(f"only {side} flags {', '.join(labels)}" for side, labels in sides if labels)


@dataclass(frozen=True)
class ComparedBundle:
    """A bundle, and how many of the paired studies it read, declined and failed on."""

    name: str
    sha256: str
    statuses: dict[str, int]


@dataclass(frozen=True)
class Comparison:
    """One trial beside the live service, over a period."""

    model: str
    since: str | None
    until: str | None
    live: list[ComparedBundle]
    """There are several if the live service was switched in the period."""
    trial: ComparedBundle
    studies: int
    """How many studies have a result of both."""
    scored: int
    """How many of those neither declined or failed on. The figures are of these."""
    unpaired: dict[str, int]
    """The trial's other studies, counted by why they are left out."""
    labelled: int | None
    """How many of the scored studies have a label. None if no table was given."""
    left_out_of_labels: dict[str, int]
    """The accession numbers of the table that were not used, counted by why."""
    live_flagged: Share | None
    """The studies with any flag."""
    trial_flagged: Share | None
    findings: list[FindingComparison]
    disagreements: list[Disagreement]
    columns: "dict[str, Columns]" = field(repr=False, compare=False)
    """For each finding, the numbers behind its figures, for plots. They are not in the JSON."""

    def as_json(self) -> dict[str, Any]:
        """The comparison as `--json` prints it."""
        return {key: value for key, value in asdict(replace(self, columns={})).items() if key != "columns"}


class Columns(NamedTuple):
    """One finding in every scored study. A flag or a label is 1 or 0, and whatever is missing is NaN."""

    live_scores: NDArray[np.float64]
    live_flags: NDArray[np.float64]
    trial_scores: NDArray[np.float64]
    trial_flags: NDArray[np.float64]
    truth: NDArray[np.float64]


def columns_of(scored: Sequence[Pair], truth: Truth) -> dict[str, Columns]:
    """The columns of each finding that either of the two scores."""
    labels = dict.fromkeys(label for pair in scored for side in (pair.live, pair.trial) for label in side.findings)
    columns, missing = {}, (None, None)
    for label in labels:
        live = [pair.live.findings.get(label, missing) for pair in scored]
        trial = [pair.trial.findings.get(label, missing) for pair in scored]
        present = [truth.get(pair.accession, {}).get(label) for pair in scored]
        columns[label] = Columns._make([*np.array(live, float).T, *np.array(trial, float).T, np.array(present, float)])
    return columns


def compare_finding(label: str, columns: Columns) -> FindingComparison:
    """The figures of one finding."""
    live, trial, truth = columns.live_flags, columns.trial_flags, columns.truth
    only_live, only_trial = (live == 1) & (trial == 0), (live == 0) & (trial == 1)
    judged = (only_live | only_trial) & ~np.isnan(truth)
    return FindingComparison(
        label=label,
        live=_side_figures(columns.live_scores, live, truth),
        trial=_side_figures(columns.trial_scores, trial, truth),
        only_live=int(only_live.sum()),
        only_trial=int(only_trial.sum()),
        present=int((truth == 1).sum()),
        absent=int((truth == 0).sum()),
        right=_who_was_right(trial[judged] == truth[judged]),
    )


def any_flag(readings: Sequence[Reading]) -> Share | None:
    """The share of the readings that flag something, among those that assess something."""
    flags = ([one.flagged for one in reading.findings.values() if one.flagged is not None] for reading in readings)
    return Share.of(np.array([any(assessed) for assessed in flags if assessed], dtype=bool))


def disagreements(pairs: Sequence[Pair], truth: Truth) -> Iterator[Disagreement]:
    """The studies in which the two differ. A finding that only one of them assesses is no disagreement."""
    for pair in pairs:
        only_live, only_trial = _flagged_alone(pair.live, pair.trial), _flagged_alone(pair.trial, pair.live)
        if only_live or only_trial or pair.live.status != pair.trial.status:
            known = truth.get(pair.accession, {})
            right: dict[str, Side] = {
                label: "live" if known[label] == (label in only_live) else "trial"
                for label in (*only_live, *only_trial)
                if label in known
            }
            jobs, statuses = (pair.live.job, pair.trial.job), (pair.live.status, pair.trial.status)
            yield Disagreement(pair.study_uid, pair.accession, *jobs, *statuses, only_live, only_trial, right)


def _flagged_alone(reading: Reading, other: Reading) -> list[str]:
    flagged = (label for label, finding in reading.findings.items() if finding.flagged)
    return [label for label in flagged if label in other.findings and other.findings[label].flagged is False]


def _side_figures(scores: NDArray[np.float64], flags: NDArray[np.float64], truth: NDArray[np.float64]) -> SideFigures:
    assessed, ranked = ~np.isnan(flags), ~np.isnan(scores + truth)
    return SideFigures(
        flagged=Share.of(flags[assessed] == 1),
        sensitivity=Share.of(flags[assessed & (truth == 1)] == 1),
        specificity=Share.of(flags[assessed & (truth == 0)] == 0),
        auc=Auc.of(truth[ranked] == 1, scores[ranked]),
    )


def _who_was_right(trial_right: NDArray[np.bool_]) -> WhoWasRight | None:
    if (share := Share.of(trial_right)) is None:
        return None
    trial, live = share.count, share.total - share.count
    p_value = sign_test(trial, live)
    ahead: Side = "trial" if trial > live else "live"
    return WhoWasRight(live, trial, share, float(f"{p_value:.3g}"), ahead if p_value < _SIGNIFICANT else None)
