"""A draft report in words: its Findings, its Impression and the models that made it.

The model writes the sentences on the flagged findings. All other lines are made here, from the classifier's scores.
"""

import re

from dicom_node.results.presentation.findings import finding_name, flagged_findings, sided_name
from dicom_node.results.presentation.wording import NOTICE, Wording, borderline_names, standing, unflagged
from dicom_node.results.report import Report

MARK = "UNVERIFIED MACHINE DRAFT, not a radiologist's report."


def word_draft(report: Report, draft: str) -> Wording:
    """The lines of a draft's text SR. The Findings come first, as in a radiologist's report."""
    summary = [impression(report), *standing(report), *(report.classifier or report.algorithm).warnings]
    return Wording(summary, [MARK, *_findings(report, draft)], [NOTICE, *_method(report)], findings_first=True)


def as_text(report: Report) -> str | None:
    """The draft as plain text, for the command line and for JSON. None if the report has no draft."""
    if not report.draft:
        return None
    return f"{MARK}\nFindings: {' '.join(_findings(report, report.draft))}\nImpression: {impression(report)}"


def impression(report: Report) -> str:
    """The Impression: the flagged findings, the most urgent first, and then the borderline ones."""
    return " ".join([_flagged_line(report), *_borderline_lines(report)])


def _findings(report: Report, draft: str) -> list[str]:
    """The Findings, one sentence to a line, so that a radiologist can keep or delete each by itself."""
    return [*re.split(r"(?<=\.) ", draft), *_borderline_lines(report), *_not_flagged_lines(report)]


def _flagged_line(report: Report) -> str:
    flagged = flagged_findings(report)
    if flagged:
        return f"Flagged by machine as possible: {', '.join(map(sided_name, flagged)).lower()}."
    where = " on the images that are still stored" if report.pruned else ""
    return f"Nothing is flagged by machine{where}. Disease is not ruled out."


def _borderline_lines(report: Report) -> list[str]:
    names = borderline_names(report)
    return [f"Borderline, not flagged: {', '.join(names).lower()}."] if names else []


def _not_flagged_lines(report: Report) -> list[str]:
    """The line on what could have been flagged and has a low score.

    It leaves out a finding whose threshold is 1, which is never flagged, and one that an earlier image had flagged.
    """
    names = [finding_name(finding).lower() for finding in unflagged(report) if not finding.never_flagged]
    return [f"Not flagged: {', '.join(names)}."] if names else []


def _method(report: Report) -> list[str]:
    """Each model's name, performance and caveat. The digests are in the SR's header, where an editor is spared them."""
    lines = []
    for algorithm in report.algorithms:
        lines.append(f"{algorithm.title}: bundle {algorithm.name}, wetread {algorithm.software_version}.")
        lines.append(algorithm.performance)
        if algorithm.caveat:
            lines.append(algorithm.caveat)
    return lines
