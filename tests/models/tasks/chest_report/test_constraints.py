"""Which learned sentences the safety rule lets a draft have."""

import csv
import io
import re
import zipfile

import pytest

from models.tasks.chest.labels import FINDINGS
from models.tasks.chest_report.language.constraints import may_say
from models.tasks.chest_report.language.text import sentences
from tests.support.needs import shared_data

ALL_LOW = dict.fromkeys(FINDINGS, False)
STEMS = {name: name[:8] for name in FINDINGS} | {"cardiomegaly": "heart|cardi", "nodule": "nodul", "fibrosis": "fibro"}
STEMS |= {"pneumonia": "pneumonia", "pleural_thickening": "thicken", "effusion": "effusion|fluid"}
"""How to tell, without the rule's own grammar, that a sentence names a finding."""
OTHER_MATTERS = re.compile(
    r"normal|absent|xxxx|\d|fractur|bon[ey]|osseous|spine|rib|aort|granulom|calcif|tube|catheter|line\b|clip|scar"
    r"|left|right|small|mild|stable|chang|prior|again|new|other|but|except|may|possib"
)


@pytest.fixture(scope="module")
def iu_reports():
    with zipfile.ZipFile(shared_data("iu-xray.zip")) as archive:
        return list(csv.DictReader(io.StringIO(archive.read("indiana_reports.csv").decode())))


@pytest.fixture(scope="module")
def allowed(iu_reports):
    """Of all sentences in IU X-Ray's Findings and Impressions, those that are allowed when every score is low."""
    written = {one.lower() for row in iu_reports for part in ("findings", "impression") for one in sentences(row[part])}
    assert len(written) > 8000
    return {sentence for sentence in written if may_say(sentence, ALL_LOW)}


@pytest.mark.parametrize(
    "sentence",
    [
        "Displaced right rib fracture",
        "No pneumothorax, small left effusion",
        "No pneumothorax, large effusion",
        "No pneumothorax and large effusion",
        "No pneumothorax, effusion is present",
        "No pneumothorax; free air under the diaphragm",
        "No pneumothorax or rib fracture",
        "No pneumothorax?",
        "No left pneumothorax",
        "No new consolidation",
        "The lungs are otherwise clear",
        "The bones are intact",
        "Heart size is normal",
        "Endotracheal tube in the right main bronchus",
        "Kein Pneumothorax",
        "",
    ],
)
def test_a_sentence_with_a_clause_that_is_not_understood_is_never_allowed(sentence):
    assert not may_say(sentence, ALL_LOW)


@pytest.mark.parametrize(
    ("sentence", "finding"),
    [
        ("No focal consolidation, pleural effusion, or pneumothorax identified", "effusion"),
        ("No focal consolidation", "pneumonia"),
        ("The lungs are free of focal airspace disease", "atelectasis"),
        ("No pleural effusion, no pneumothorax", "pneumothorax"),
        ("The lungs are clear", "nodule"),
        ("The heart is not enlarged", "cardiomegaly"),
    ],
)
def test_a_denial_needs_a_low_score_for_each_finding_that_it_speaks_of(sentence, finding):
    assert [may_say(sentence, ALL_LOW | {finding: flag}) for flag in (False, None, True)] == [True, False, False]


def test_the_allowed_iu_sentences_are_denials_and_speak_of_nothing_else(allowed):
    assert len(allowed) > 400
    assert [one for one in allowed if not re.search(r"\b(no|not|negative|without|free|clear)\b", one)] == []
    assert [one for one in allowed if OTHER_MATTERS.search(one)] == []


@pytest.mark.parametrize("flag", [True, None])
def test_no_iu_sentence_may_name_a_finding_that_is_flagged_or_borderline(allowed, flag):
    for finding, stem in STEMS.items():
        naming = [sentence for sentence in allowed if re.search(stem, sentence)]
        assert [sentence for sentence in naming if may_say(sentence, ALL_LOW | {finding: flag})] == []


def test_no_allowed_iu_sentence_is_why_the_publisher_coded_a_problem(iu_reports, allowed):
    """The publisher's coders read each report. What they found must stand in a sentence that the rule bars."""
    for row in iu_reports:
        written = sentences(f"{row['findings']} {row['impression']}".lower())
        if written and allowed.issuperset(written):
            assert row["Problems"] in ("normal", "No Indexing")
