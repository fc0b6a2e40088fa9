"""A draft report in words. It lists no finding but the flagged ones, so it says nothing on one that is not assessed."""

from dicom_node.results.report import Report
from dicom_node.results.wording import NOTICE, Wording, method, ranked, standing

MARK = "UNVERIFIED MACHINE DRAFT, not a radiologist's report."


def impression(report: Report) -> str:
    if flagged := ranked([finding for finding in report.findings if finding.flagged]):
        return f"Flagged by machine as possible: {', '.join(finding.concept.meaning.lower() for finding in flagged)}."
    where = " on the images that are still stored" if report.pruned else ""
    return f"Nothing is flagged by machine{where}. Disease is not ruled out."


def as_text(report: Report) -> str | None:
    return report.draft and f"{MARK}\nFindings: {report.draft}\nImpression: {impression(report)}"


def word_draft(report: Report, draft: str) -> Wording:
    caveats = [algorithm.caveat for algorithm in report.algorithms if algorithm.caveat]
    return Wording([impression(report), *standing(report), *caveats, NOTICE], [MARK, draft], method(report), True)
