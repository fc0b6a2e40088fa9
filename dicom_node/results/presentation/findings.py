"""Findings for people: their order of urgency, their names, and how often their flags are correct.

Every object, message and page takes these from here, so that all of them say the same.
"""

from collections.abc import Iterable
from enum import IntEnum

from dicom_node.results.report import Finding, ImageResult, Report


class Urgency(IntEnum):
    """How soon somebody should look at a flag, if it is correct. A lower value is more urgent."""

    CRITICAL = 0
    """Within minutes."""
    URGENT = 1
    """Within hours."""
    ROUTINE = 2


_ORDER = (
    (Urgency.CRITICAL, "pneumothorax", "36118008"),
    (Urgency.CRITICAL, "bleeding", "74474003"),
    (Urgency.URGENT, "edema", "19242006"),
    (Urgency.URGENT, "pneumonia", "233604007"),
    (Urgency.URGENT, "consolidation", "95436008"),
    (Urgency.URGENT, "effusion", "60046008"),
    (Urgency.URGENT, "infiltration", "409609008"),
    (Urgency.ROUTINE, "melanoma", "1162635006"),
    (Urgency.ROUTINE, "mass", "4147007"),
    (Urgency.ROUTINE, "nodule", "27925004"),
    (Urgency.ROUTINE, "", ""),
    (Urgency.ROUTINE, "atelectasis", "46621007"),
    (Urgency.ROUTINE, "cardiomegaly", "8186001"),
    (Urgency.ROUTINE, "hernia", "39839004"),
    (Urgency.ROUTINE, "pleural_thickening", "73725006"),
    (Urgency.ROUTINE, "emphysema", "87433001"),
    (Urgency.ROUTINE, "fibrosis", "51615001"),
)
"""Findings from the most urgent to the least, each with its usual label and its SNOMED CT code.

The empty row stands for any other finding. It comes before those that are usually chronic.
"""
_PLACES = {key: place for place, (_, *keys) in enumerate(_ORDER) for key in keys}


def by_urgency(findings: Iterable[Finding]) -> list[Finding]:
    """The findings in the order in which a reader should see them.

    The flagged come first, then the borderline, the not flagged and the not assessed. Within each of these, the most
    urgent comes first. The score only settles a tie.
    """
    return sorted(findings, key=_rank)


def most_urgent_first(images: Iterable[ImageResult]) -> list[ImageResult]:
    """The images that have flags, each ranked by its most urgent one, and then the others in their order."""
    return sorted(images, key=lambda image: min((_rank(one) for one in image.findings if one.flagged), default=(1,)))


def flagged_findings(report: Report) -> list[Finding]:
    """A report's flagged findings, the most urgent first."""
    return by_urgency(finding for finding in report.findings if finding.flagged)


def flagged_labels(report: Report) -> list[str]:
    """The labels of all that is flagged in a study, the most urgent first.

    Unlike `flagged_findings`, it includes what is still flagged from images that are no longer stored.
    """
    codes = {finding.label: finding.concept.code for finding in report.findings}
    labels = dict.fromkeys([*(finding.label for finding in flagged_findings(report)), *report.pruned_flags])
    return sorted(labels, key=lambda label: _place(label, codes.get(label, "")))


def urgency_of(finding: Finding) -> Urgency:
    """How urgent this kind of finding is, whether it is flagged or not."""
    return _ORDER[_place(finding.label, finding.concept.code)][0]


def short_name(label: str) -> str:
    """A label as words, such as `pleural thickening`, for where there is little room."""
    return label.replace("_", " ")


def finding_name(finding: Finding) -> str:
    """A finding's name. That of an unvalidated finding always says so."""
    return f"{finding.concept.meaning} (unvalidated)" if finding.unvalidated else finding.concept.meaning


def sided_name(finding: Finding) -> str:
    """A finding's name, with the patient's side if it has one: `Pneumonia (right)`."""
    return f"{finding_name(finding)} ({finding.side})" if finding.side else finding_name(finding)


def reliability(finding: Finding) -> str:
    """How often a flag of this finding is correct: `42% of such flags were correct in testing (13 of 31)`.

    It says "correct", because "right" would read as the patient's side.
    """
    tested = finding.tested
    if tested is None:
        return "how often such a flag is correct was not measured here"
    unit = f" on {tested.unit}" if tested.unit else ""
    return f"{tested.share:.0%} of such flags were correct in testing{unit} ({tested.correct} of {tested.flags})"


def described(finding: Finding) -> str:
    """A flagged finding in one sentence: its name, its side, and how often such a flag is correct."""
    return f"{sided_name(finding)}: {reliability(finding)}."


def rounded_scores(finding: Finding) -> tuple[str, str | None]:
    """A finding's score and threshold to two decimals, or to more if two would make different numbers look equal.

    There is no threshold for a finding that is not assessed, or never flagged.
    """
    if finding.threshold is None or finding.never_flagged:
        return f"{finding.score:.2f}", None
    pairs = [(f"{finding.score:.{digits}f}", f"{finding.threshold:.{digits}f}") for digits in (2, 3, 4)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def _rank(finding: Finding) -> tuple[float, ...]:
    level = (not finding.flagged, not finding.borderline, finding.flagged is None)
    return (*level, _place(finding.label, finding.concept.code), -finding.score)


def _place(label: str, code: str) -> int:
    """A finding's row in `_ORDER`. A site's own model may have only the code or only the label in common with it."""
    return next(_PLACES[key] for key in (code or label, label.lower(), "") if key in _PLACES)
