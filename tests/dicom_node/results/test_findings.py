"""The order of findings, and their plain wording."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from dicom_node.results.presentation.findings import Urgency, by_urgency, described, flagged_labels, urgency_of
from dicom_node.results.report import FlagRecord, ImageResult, Report
from tests.support.films import film, header_of
from tests.support.reports import ALGORITHM, finding

IN_ORDER = [
    finding("pneumothorax", 0.21),
    finding("fluid", 0.3, code="60046008"),
    finding("Mass", 0.4),
    finding("tuberculosis", 0.6),
    finding("fracture", 0.5),
    finding("cardiomegaly", 0.99),
    finding("pneumonia", 0.1, flagged=False, borderline=True),
    finding("edema", 0.01, flagged=False),
    finding("bleeding", 1.0, flagged=None),
]


@given(st.permutations(IN_ORDER))
def test_urgency_decides_and_the_score_only_settles_a_tie(shuffled):
    assert by_urgency(shuffled) == IN_ORDER


def test_a_finding_is_known_by_its_code_or_its_label():
    assert list(map(urgency_of, IN_ORDER[:4])) == [Urgency.CRITICAL, Urgency.URGENT, Urgency.ROUTINE, Urgency.ROUTINE]


def test_what_an_earlier_image_flagged_takes_its_place_among_the_flags():
    image = ImageResult(header_of(film()), "done", findings=[finding("mass"), finding("edema", flagged=False)])
    assert flagged_labels(Report(ALGORITHM, [image], pruned_flags=["fibrosis", "mass", "edema"])) == [
        "edema",
        "mass",
        "fibrosis",
    ]


def test_a_flag_says_its_side_and_how_often_it_is_correct():
    flag = finding("pneumonia", side="right", tested=FlagRecord(13, 31))
    assert described(flag) == "Pneumonia (right): 42% of such flags were correct in testing (13 of 31)."
    assert "in testing on single frames (1 of 2)" in described(replace(flag, tested=FlagRecord(1, 2, "single frames")))
    assert "not measured here" in described(replace(flag, tested=None))
