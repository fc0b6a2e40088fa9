"""A comparison for people: its sentences and tables, and one page with plots that needs no other file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.admin.deployments.comparison.figures import Columns, ComparedBundle, Comparison, WhoWasRight
from worker.audit.reports import page

Points = list[tuple[float, float]]

_MOST_POINTS = 400
_METHOD = (
    "In brackets are 95% intervals. They take the studies to be independent, and the labelled ones to be a random "
    'sample. "Better" means p < 0.05 in McNemar\'s exact test, which chance alone gives for up to one finding in 20.'
)


class Table(NamedTuple):
    """A table with its heading. An empty cell is None."""

    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


def title(comparison: Comparison) -> str:
    """Which bundles are compared."""
    live = " and ".join(map(_named, comparison.live)) or "service"
    return f"{comparison.model}: the trial {_named(comparison.trial)} beside the live {live}"


def summary(comparison: Comparison) -> Iterator[str]:
    """Sentences on which studies the figures are of."""
    period = "".join(f" {word} {day}" for word, day in (("from", comparison.since), ("to", comparison.until)) if day)
    yield (
        f"Studies with a result of both{period}: {comparison.studies}. Scored by both: {comparison.scored}. "
        f"Disagreements: {len(comparison.disagreements)}."
    )
    for bundle in (*comparison.live, comparison.trial):
        if unread := {status: count for status, count in bundle.statuses.items() if status != "done"}:
            yield f"Not scored by {_named(bundle)}: {_counted(unread)}."
    if comparison.unpaired:
        yield f"The trial's other studies are left out: {_counted(comparison.unpaired)}."
    if comparison.labelled is not None:
        yield f"Scored studies with a label: {comparison.labelled}."
    if comparison.left_out_of_labels:
        yield f"Accession numbers in the table that are left out: {_counted(comparison.left_out_of_labels)}."


def tables(comparison: Comparison, most_studies: int | None = None) -> Iterator[Table]:
    """The tables of a comparison that have rows. The last lists the disagreements, or the newest `most_studies`."""
    made = (_flag_rates(comparison), _accuracy(comparison), _who(comparison), _studies(comparison, most_studies))
    return (table for table in made if table.rows)


def method(comparison: Comparison) -> str:
    """How to read the figures."""
    return _METHOD if comparison.labelled else "In brackets are 95% intervals. Only labels can show who was right."


def write_page(comparisons: Sequence[Comparison], path: Path) -> None:
    """Write comparisons as one page. It holds accession numbers, and no patient's name or ID."""
    helpers = {"title": title, "summary": summary, "tables": tables, "method": method, "scatter": _scatter, "roc": _roc}
    page(__package__, "page.html").stream(comparisons=comparisons, **helpers).dump(str(path), "utf-8")


def _named(bundle: ComparedBundle) -> str:
    return f"{bundle.name} ({bundle.sha256:.12})"


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items())


def _flag_rates(comparison: Comparison) -> Table:
    rows: list[Sequence[object]] = [("any finding", comparison.live_flagged, comparison.trial_flagged, None, None)]
    for one in comparison.findings:
        counts = (one.only_live, one.only_trial) if one.live.flagged and one.trial.flagged else (None, None)
        rows.append((one.label, one.live.flagged or "not assessed", one.trial.flagged or "not assessed", *counts))
    columns = ("finding", "live flags", "trial flags", "only live", "only trial")
    return Table("Flag rates", columns, rows if comparison.scored else [])


def _accuracy(comparison: Comparison) -> Table:
    rows = [
        (one.label, one.present, one.absent, name, side.sensitivity, side.specificity, side.auc)
        for one in comparison.findings
        for name, side in (("live", one.live), ("trial", one.trial))
        if side.sensitivity or side.specificity or side.auc
    ]
    return Table(
        "Against the labels", ("finding", "present", "absent", "of", "sensitivity", "specificity", "AUC"), rows
    )


def _who(comparison: Comparison) -> Table:
    rows = [(one.label, *_who_cells(one.right)) for one in comparison.findings if one.right]
    columns = ("finding", "live right", "trial right", "trial's share", "p", "better")
    return Table("Who was right, where they disagree", columns, rows)


def _who_cells(right: WhoWasRight) -> Sequence[object]:
    return right.live, right.trial, right.trial_share, f"{right.p_value:.2g}", right.better or "cannot tell"


def _studies(comparison: Comparison, most: int | None) -> Table:
    shown = comparison.disagreements[-most:] if most else comparison.disagreements
    columns = ["study", "accession", "live job", "trial job", "difference", "right"]
    rows = [
        (
            *(one.study_uid, one.accession, one.live_job, one.trial_job, one.in_words),
            "; ".join(f"{side} on {label}" for label, side in one.right.items()),
        )
        for one in shown
    ]
    width = len(columns) - (not comparison.labelled)
    heading = "Disagreements"
    if len(shown) < len(comparison.disagreements):
        heading += f": the newest {len(shown)}. --json and --html list all {len(comparison.disagreements)}"
    return Table(heading, columns[:width], [row[:width] for row in rows])


def _scatter(columns: Columns) -> list[tuple[float, float, bool]]:
    """The live and the trial's score of an even sample of the studies, and whether their flags differ."""
    both = np.flatnonzero(~np.isnan(columns.live_scores + columns.trial_scores))
    differ = np.abs(columns.live_flags - columns.trial_flags) == 1
    sample = both[:: len(both) // _MOST_POINTS + 1]
    return [(float(columns.live_scores[at]), float(columns.trial_scores[at]), bool(differ[at])) for at in sample]


def _roc(scores: NDArray[np.float64], truth: NDArray[np.float64]) -> Points:
    """The ROC curve, as pairs of the false and the true positive rate. It is empty unless both classes are there."""
    cases, others = (np.sort(scores[(truth == value) & ~np.isnan(scores)]) for value in (1, 0))
    if not (len(cases) and len(others)):
        return []
    cuts = np.unique(np.concatenate([cases, others]))
    cuts = np.append(cuts[:: len(cuts) // _MOST_POINTS + 1], np.inf)
    false_rates, true_rates = (1 - np.searchsorted(one, cuts) / len(one) for one in (others, cases))
    return list(zip(false_rates.tolist(), true_rates.tolist(), strict=True))
