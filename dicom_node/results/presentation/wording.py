"""A report in words: the sentences of the text SR, which the other objects quote, and the names of its series.

The text is written to fit one screen, with what matters most at the top. Nothing here calls a study normal or a finding
absent. A low score does not show that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dicom_node.results.presentation.findings import (
    by_urgency,
    finding_name,
    flagged_findings,
    flagged_labels,
    reliability,
    rounded_scores,
    short_name,
    sided_name,
)
from dicom_node.results.presentation.images import (
    MOST_LINES,
    clash_lines,
    counted,
    coverage_lines,
    image_name,
    listed,
    place_lines,
    plain_name,
    unread,
    unread_by_reason,
    unread_lines,
)
from dicom_node.results.report import Finding, Report

NOTICE = (
    "UNVERIFIED machine output for research use only. No physician has reviewed it, and it is not a diagnosis. "
    "A finding that is not flagged is not ruled out."
)
_SLIDE_NOTICE = "Performance on whole slides is unmeasured."
_RECORDING_NOTICE = "Performance on whole studies is unmeasured."
_FEW_PIXELS = "SMALL IMAGE: sensitivity unknown, and may be far lower, on an image of so few pixels."
_MIRRORED = "looks mirrored, so no side is named. It was stored the wrong way round, or the heart lies on the right."
_LATE_DAYS = 2
"""A result says that it is late from so many days after its study. One day could be a few minutes around midnight."""
_DESCRIPTION = 64
"""The most bytes in a Series Description."""
_FLAG_LINES, _NAMES, _IMAGES = 8, 16, 2
"""The most flags with a line of their own, names in a list, and images whose scores or UIDs are given."""


@dataclass(frozen=True)
class Wording:
    """The lines of a text SR, by section. A section with no lines is left out."""

    summary: list[str]
    """The Impressions section: what is flagged or borderline, and the warnings. Empty lines set the flags apart."""
    images: list[str]
    """The Findings section: where the flags are, and what was not flagged, not assessed or not read."""
    method: list[str]
    """The Current Procedure Descriptions section: the scores, the model and its measured performance."""
    findings_first: bool = False
    """Whether Findings come before Impressions, as in a radiologist's report."""

    @property
    def lines(self) -> list[str]:
        """All lines, in the order in which the SR shows them."""
        if self.findings_first:
            return [*self.images, *self.summary, *self.method]
        return [*self.summary, *self.images, *self.method]


def word(report: Report) -> Wording:
    """The text of a classifier's report."""
    remarks = []
    if borderline := borderline_names(report):
        remarks.append(f"Borderline, not flagged: {listed(borderline, _NAMES)}. Most such findings are false.")
    remarks += [line for image in report.images for line in coverage_lines(image)]
    if mirrored := [plain_name(report, image) for image in report.images if image.mirrored]:
        remarks.append(f"The film ({listed(mirrored, _IMAGES)}) {_MIRRORED}")
    remarks += [*standing(report), *warnings(report)]
    summary = [f"UNVERIFIED AI. {outcome(report)}"]
    for block in (_flag_lines(report), remarks):
        summary += ["", *block] if block else []
    details = [*place_lines(report), *_unflagged_lines(report), *unread_lines(report)] if report.findings else []
    return Wording(summary, details, [NOTICE, *_score_lines(report), *_unread_images(report), *method(report)])


def outcome(report: Report) -> str:
    """The result in one line: what is flagged, the most urgent first, or why nothing was read."""
    if report.status != "done":
        return f"NOT READ ({report.status}): {report.reason}. Nothing can be concluded about this study."
    if flagged := flagged_findings(report):
        return f"Flagged: {listed([sided_name(finding) for finding in flagged], _FLAG_LINES)}."
    if not _is_assessed(report):
        return "NOT ASSESSED: the model has no threshold for any finding, so it can flag nothing."
    if report.pruned:
        return "No finding was flagged on the images that are still stored."
    return "No finding was flagged."


def series_description(report: Report, kind: str = "") -> str:
    """The outcome as a viewer's list of series shows it: `AI: pneumothorax, effusion (unverified)`.

    `kind` is a word that tells this series from the text SR's. Viewers cut a long description, so the names come early.
    With no flag, the model is named instead, since a study can have the results of several.
    """
    if report.classifier and not kind:
        kind = "no draft" if report.no_draft else "draft"
    end = " (unverified)" if report.complete or report.status != "done" else ", incomplete (unverified)"
    unvalidated = {finding.label for finding in report.findings if finding.unvalidated}
    names = [short_name(label) + " (unvalidated)" * (label in unvalidated) for label in flagged_labels(report)]
    if names:
        starts = [f"AI {kind}".strip()]
        middles = [listed(names, most) for most in range(len(names), 0, -1)] + [f"{len(names)} flagged"]
    else:
        task = (report.classifier or report.algorithm).task
        starts = [f"AI {kind or task}", "AI"]
        middles = [
            "not read" if report.status != "done" else "none flagged" if _is_assessed(report) else "not assessed"
        ]
    candidates = (f"{start}: {middle}{end}" for start in starts for middle in middles)
    return next(one for one in candidates if len(one.encode()) <= _DESCRIPTION)


def standing(report: Report) -> list[str]:
    """Lines that say what the result lacks, whether it is late, and how it relates to earlier results for the study."""
    lines = []
    if report.pruned_flags:
        lines.append(f"STILL FLAGGED, from the earlier result: {', '.join(map(short_name, report.pruned_flags))}.")
    if report.no_draft:
        lines.append(f"NO DRAFT, so these are the classifier's findings alone: {report.no_draft}.")
    if report.status == "done" and not report.complete:
        lines.append("INCOMPLETE: at least one image or frame of this study could not be read.")
    if report.pruned:
        images = counted(report.pruned, "earlier image")
        lines.append(f"NOT READ, as no longer stored: {images}. See the earlier result.")
    lines += [*clash_lines(report), *lateness(report)]
    if report.replaces:
        lines.append("This result replaces an earlier one for this study.")
    return lines


def lateness(report: Report) -> list[str]:
    """A line that says so if the result was made days after its study. Whoever reported the study has not seen it."""
    studied, made = report.source.date("StudyDate"), report.stamp.created.date()
    if studied is None or (made - studied).days < _LATE_DAYS:
        return []
    return [f"LATE: this result was made on {made}, {(made - studied).days:,} days after the study."]


def warnings(report: Report) -> list[str]:
    """Lines on how far this model's findings can be trusted."""
    if report.status != "done":
        return []
    classifier = report.classifier or report.algorithm
    lines = list(classifier.warnings)
    lines += [
        f"{finding.concept.meaning} is UNVALIDATED: the model had a few examples of it, and is unmeasured on it."
        for finding in report.findings
        if finding.unvalidated
    ]
    if any(finding.few_pixels for image in report.images for finding in image.findings):
        lines.append(_FEW_PIXELS)
    limits = [classifier.caveat] if classifier.caveat else []
    if any(image.slide for image in report.images):
        limits.append(_SLIDE_NOTICE)
    if any(image.timeline for image in report.images):
        limits.append(_RECORDING_NOTICE)
    return [*lines, " ".join(limits)] if limits else lines


def notices(report: Report) -> list[str]:
    """The `warnings`, and then `NOTICE`."""
    return [*warnings(report), NOTICE]


def method(report: Report) -> list[str]:
    """Two lines for each model: which bundle it is, and its measured performance."""
    lines = []
    for algorithm in report.algorithms:
        bundle = f"bundle {algorithm.name}, SHA-256 {algorithm.digest}"
        lines += [f"{algorithm.title}: {bundle}, wetread {algorithm.software_version}.", algorithm.performance]
    return lines


def borderline_names(report: Report) -> list[str]:
    """The names of the borderline findings, the most urgent first."""
    return [finding_name(finding) for finding in by_urgency(report.findings) if finding.borderline]


def unflagged(report: Report) -> list[Finding]:
    """The assessed findings that are not flagged, not borderline, and were not flagged on an earlier image."""
    return [
        finding
        for finding in report.findings
        if finding.flagged is False and not (finding.borderline or finding.label in report.pruned_flags)
    ]


def _is_assessed(report: Report) -> bool:
    return any(finding.flagged is not None for finding in report.findings)


def _flag_lines(report: Report) -> list[str]:
    """A line for each flagged finding. If there are very many, the least urgent share the last line."""
    lines = []
    for finding in flagged_findings(report):
        how_often = reliability(finding)
        lines.append(f"{sided_name(finding)}: FLAGGED. {how_often[0].upper()}{how_often[1:]}.")
    if rest := flagged_findings(report)[_FLAG_LINES:]:
        return [*lines[:_FLAG_LINES], f"Also FLAGGED: {', '.join(map(sided_name, rest))}."]
    return lines


def _unflagged_lines(report: Report) -> Iterator[str]:
    low = by_urgency(unflagged(report))
    sentences = [
        *_named("Not flagged, and not ruled out", [finding for finding in low if not finding.never_flagged]),
        *_named("Never flagged by this model", [finding for finding in low if finding.never_flagged]),
    ]
    if sentences:
        yield " ".join(sentences)
    yield from _named("Not assessed by this model", [finding for finding in report.findings if finding.flagged is None])


def _named(heading: str, findings: Sequence[Finding]) -> list[str]:
    return [f"{heading}: {listed([finding_name(finding) for finding in findings], _NAMES)}."] if findings else []


def _score_lines(report: Report) -> Iterator[str]:
    """The scores of each image or, if there are many images, the highest. Then how many true cases the model finds."""
    scored = [image for image in report.images if image.findings]
    if len(scored) > _IMAGES:
        yield f"Highest scores of {len(scored)} images, with thresholds: {_scores(report.findings)}."
    else:
        for image in scored:
            name = f" of {plain_name(report, image)}" if len(report.images) > 1 else ""
            yield f"Scores{name}, with thresholds: {_scores(image.findings)}."
    assessed = [finding for finding in by_urgency(report.findings) if finding.flagged is not None]
    if len(assessed) == 1:
        yield f"In testing: {assessed[0].performance}."
    elif known := [f"{short_name(one.label)} {one.sensitivity:.0%}" for one in assessed if one.sensitivity is not None]:
        yield f"Sensitivity in testing: {listed(known, _NAMES)}."


def _scores(findings: Sequence[Finding]) -> str:
    parts = []
    for finding in by_urgency(findings):
        score, threshold = rounded_scores(finding)
        parts.append(f"{short_name(finding.label)} {score} ({threshold or 'none'})")
    return listed(parts, _NAMES)


def _unread_images(report: Report) -> list[str]:
    """The UIDs of a few images that were not read: one for each reason. The coded SR names every one."""
    if report.status != "done":
        return [f"{listed([image_name(image) for image in report.images], _IMAGES)}: not read."]
    return [unread(images[-1]) for images in unread_by_reason(report)[:MOST_LINES]]
