"""What the text SR and the series descriptions say, and in which order."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread

from dicom_node.results.objects.text_sr import text_document
from dicom_node.results.presentation.findings import rounded_scores
from dicom_node.results.presentation.wording import outcome, series_description, word
from dicom_node.results.report import FlagRecord, ImageResult, Report, Stamp
from tests.support.films import beside, film, header_of
from tests.support.reports import ALGORITHM, finding

FILM = film()
HEADER = header_of(FILM)
SAME_DAY = Stamp(created=datetime(2024, 1, 31, 12, tzinfo=UTC))
LOW = {"score": 0.01, "flagged": False}


def report_of(*findings, others=(), algorithm=ALGORITHM, stamp=SAME_DAY, **fields):
    return Report(algorithm, [ImageResult(HEADER, "done", findings=findings), *others], stamp=stamp, **fields)


def test_the_text_goes_from_what_matters_most_to_the_scores():
    lateral = ImageResult(header_of(beside(FILM, SeriesNumber=2)), "declined", "its view is LL")
    report = report_of(
        finding("effusion", 0.9123, side="left", tested=FlagRecord(9, 20), sensitivity=0.7),
        finding("pneumothorax", 0.2345, tested=FlagRecord(1, 4), sensitivity=0.3),
        finding("nodule", 0.15, flagged=False, borderline=True),
        finding("mass", **LOW),
        replace(finding("edema", **LOW), threshold=1.0),
        replace(finding("hernia", flagged=None), threshold=None),
        others=[lateral],
    )
    wording = word(report)
    assert series_description(report) == "AI: pneumothorax, effusion (unverified)"
    assert list(filter(None, wording.summary)) == [
        "UNVERIFIED AI. Flagged: Pneumothorax, Effusion (left).",
        "Pneumothorax: FLAGGED. 25% of such flags were correct in testing (1 of 4).",
        "Effusion (left): FLAGGED. 45% of such flags were correct in testing (9 of 20).",
        "Borderline, not flagged: Nodule. Most such findings are false.",
    ]
    assert wording.images == [
        "Not flagged, and not ruled out: Mass. Never flagged by this model: Edema.",
        "Not assessed by this model: Hernia.",
        "Not read: series 2, instance 1 (its view is LL).",
    ]
    last = " ".join(wording.method)
    for phrase in (
        "pneumothorax 0.23 (0.20), effusion 0.91 (0.20)",
        "pneumothorax 30%",
        lateral.header.sop_instance_uid,
    ):
        assert phrase in last


@pytest.mark.parametrize(
    "report",
    [
        report_of(finding("mass")),
        report_of(finding("mass", **LOW)),
        Report(ALGORITHM, [ImageResult(HEADER, "failed", "it is cut")]),
        report_of(finding("mass"), classifier=ALGORITHM, draft="Possible mass."),
    ],
    ids=["all flagged", "none flagged", "not read", "draft"],
)
def test_no_section_is_empty(report):
    sections = dcmread(BytesIO(text_document(report).content)).ContentSequence[3:]
    assert len(sections) >= 2
    assert all(item.TextValue.strip() for section in sections for item in section.ContentSequence)
    assert all(section.ContentSequence for section in sections)


@pytest.mark.parametrize(
    ("made", "said"),
    [((2024, 2, 1), []), ((2024, 1, 2), []), ((2024, 2, 9), ["on 2024-02-09, 9 days after the study."])],
)
def test_a_result_made_days_after_its_study_says_so(made, said):
    report = report_of(finding("mass"), stamp=Stamp(created=datetime(*made, 23, tzinfo=UTC)))
    assert re.findall("LATE: this result was made (.*)", "\n".join(word(report).summary)) == said


def test_a_description_says_what_is_missing_or_unsure():
    cut = ImageResult(header_of(beside(FILM)), "failed", "it is cut")
    assert series_description(report_of(finding("mass"), others=[cut])) == "AI: mass, incomplete (unverified)"
    assert series_description(report_of(finding("polyp", unvalidated=True))) == "AI: polyp (unvalidated) (unverified)"
    assert series_description(report_of(finding("mass", **LOW))) == "AI chest: none flagged (unverified)"
    assert series_description(report_of(finding("mass"), classifier=ALGORITHM, draft="A.")).startswith("AI draft: mass")


def test_a_model_with_no_thresholds_is_never_said_to_have_flagged_nothing():
    report = report_of(replace(finding("mass", flagged=None), threshold=None))
    assert series_description(report) == "AI chest: not assessed (unverified)"
    assert outcome(report).startswith("NOT ASSESSED")


@settings(max_examples=40)
@given(st.lists(st.text("abé_", min_size=1, max_size=70), max_size=120, unique=True), st.booleans(), st.booleans())
def test_any_model_gets_a_whole_description_and_a_short_text_that_names_every_flag(labels, flagged, pruned):
    algorithm = replace(ALGORITHM, name=f"{'t' * 24}.site")
    found = [finding(label, flagged=flagged) for label in labels]
    report = report_of(finding("mass", **LOW), *found, algorithm=algorithm, pruned=pruned)
    for kind in ("", "key frames"):
        description = series_description(report, kind)
        assert len(description.encode()) <= 64
        assert re.fullmatch(r"AI.*: .+ \(unverified\)", description)
        assert ("none flagged" in description) == (not (flagged and labels))
    assert len(word(report).lines) <= 22
    assert not flagged or all(label.title() in " ".join(word(report).summary) for label in labels)


def test_with_several_images_the_text_says_which_is_flagged():
    second = ImageResult(header_of(beside(FILM, InstanceNumber=2)), "done", findings=[finding("mass", 0.7)])
    wording = word(report_of(finding("mass", **LOW), others=[second]))
    assert "Flagged on series 1, instance 2: Mass." in wording.images
    assert "Scores of series 1, instance 1, with thresholds: mass 0.01 (0.20)." in wording.method
    twin = replace(second, header=header_of(beside(FILM)))
    said = word(report_of(finding("mass", **LOW), others=[twin])).images
    assert f"Flagged on image {twin.header.sop_instance_uid}: Mass." in said


def test_a_score_just_under_its_threshold_is_not_rounded_up_to_it():
    assert rounded_scores(finding("mass", 0.1999, flagged=False)) == ("0.1999", "0.2000")
