"""A draft report in words. It lists only flagged and borderline findings, and is silent on one that is not assessed."""

from dicom_node.results.presentation.wording import (
    NOTICE,
    Wording,
    borderline_names,
    method,
    ranked,
    sided_name,
    standing,
)
from dicom_node.results.report import Report

MARK = "UNVERIFIED MACHINE DRAFT, not a radiologist's report."


def impression(report: Report) -> str:
    borderline = ", ".join(borderline_names(report)).lower()
    return f"{_flags(report)} Borderline, not flagged: {borderline}." if borderline else _flags(report)


def _flags(report: Report) -> str:
    if flagged := ranked([finding for finding in report.findings if finding.flagged]):
        return f"Flagged by machine as possible: {', '.join(map(sided_name, flagged)).lower()}."
    where = " on the images that are still stored" if report.pruned else ""
    return f"Nothing is flagged by machine{where}. Disease is not ruled out."


def as_text(report: Report) -> str | None:
    return report.draft and f"{MARK}\nFindings: {report.draft}\nImpression: {impression(report)}"


def word_draft(report: Report, draft: str) -> Wording:
    caveats = [algorithm.caveat for algorithm in report.algorithms if algorithm.caveat]
    return Wording([impression(report), *standing(report), *caveats, NOTICE], [MARK, draft], method(report), True)
