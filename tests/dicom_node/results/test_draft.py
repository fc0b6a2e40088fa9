"""The lines that a draft has besides the model's own text."""

from dataclasses import replace

from dicom_node.results.presentation.draft import MARK, as_text, word_draft
from dicom_node.results.report import CodedTerm, Finding, ImageResult, Report
from tests.support.films import film, header_of
from tests.support.reports import ALGORITHM, findings


def report_with(*more, **fields):
    image = ImageResult(header_of(film()), "done", findings=[*findings(), *more])
    return Report(ALGORITHM, [image], classifier=ALGORITHM, draft="No edema. Possible mass.", **fields)


def low(name, threshold=0.5):
    return Finding(name, CodedTerm("1", name.title()), 0.2, threshold, False, "")


def test_the_findings_have_one_sentence_to_a_line_and_say_what_is_borderline_and_what_is_not_flagged():
    report = report_with(low("edema"), replace(low("nodule"), borderline=True), low("fibrosis", threshold=1.0))
    lines = ["No edema.", "Possible mass.", "Borderline, not flagged: nodule.", "Not flagged: pleural effusion, edema."]
    assert word_draft(report, report.draft).images == [MARK, *lines]
    assert f"Findings: {' '.join(lines)}\n" in as_text(report)


def test_what_an_earlier_image_flagged_is_not_listed_as_not_flagged():
    report = report_with(low("nodule"), pruned=1, pruned_flags=["effusion"])
    assert "Not flagged: nodule." in word_draft(report, report.draft).images
