"""Tokens, scores, and what a report means."""

import csv
import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.evaluation.chest_report.scoring import bleu, rouge_l
from models.tasks.chest.labels import FINDINGS
from models.tasks.chest_report.language.composed import compose
from models.tasks.chest_report.language.labeler import Meaning, meaning
from models.tasks.chest_report.language.text import SPECIAL, Words, choose_words, tokens
from tests.support.needs import shared_data


@pytest.fixture(scope="module")
def iu():
    with zipfile.ZipFile(shared_data("iu-xray.zip")) as archive:
        pairs = list(csv.DictReader(io.StringIO(archive.read("pairs_590.csv").decode())))
        return pairs, json.loads(archive.read("annotation.json"))


def test_the_scorer_gives_the_published_figures(iu):
    drafts, references = ([row[column].split() for row in iu[0]] for column in ("prediction", "reference"))
    assert bleu(drafts, references) == pytest.approx([0.473413, 0.303623, 0.223991, 0.175243], abs=5e-7)
    assert rouge_l(drafts, references) == pytest.approx(0.376114, abs=5e-7)


def test_references_are_prepared_as_the_published_ones_were(iu):
    pairs, annotation = iu
    # The published vocabulary counts every use of a word, as if each were of another patient.
    uses = (token for study in annotation["train"] for token in tokens(study["report"]))
    words = Words(choose_words(((str(number), f"the {token}") for number, token in enumerate(uses)), ()))
    ours = {study["id"]: " ".join(words.decode(words.target(study["report"]))) for study in annotation["test"]}
    assert ours == {row["study"]: row["reference"].replace(". .", ".") for row in pairs}  # Four have a doubled stop.


def test_a_word_needs_three_patients():
    reports = [
        ("A", "Mr Quill has an effusion."),
        ("A", "Quill again. Quill."),
        ("B", "Effusion."),
        ("C", "No effusion."),
    ]
    assert choose_words(reports, ()) == (*SPECIAL, "effusion")


def test_line_ends_case_and_numbering_make_no_difference():
    assert tokens("1. No  Effusion..\r\n2. Heart: normal") == tokens("no effusion. heart normal.")


@given(st.sets(st.sampled_from(sorted(FINDINGS))))
def test_a_composed_report_asserts_its_labels_and_denies_nothing(labels):
    assert meaning(compose(labels)) == Meaning(labels, set())


@pytest.mark.parametrize(
    ("report", "asserted", "denied"),
    [
        ("No pneumothorax or pleural effusion. Mild cardiomegaly.", "cardiomegaly", "pneumothorax effusion"),
        ("No pneumothorax, but there is a small effusion.", "effusion", "pneumothorax"),
        ("No pneumothorax, small left effusion.", "effusion", "pneumothorax"),
        ("No pneumothorax, small effusion or edema.", "", "pneumothorax effusion edema"),
        ("No focal airspace disease.", "", "infiltration"),
        ("The heart is not enlarged.", "", "cardiomegaly"),
        ("The heart is mildly enlarged.", "cardiomegaly", ""),
        ("Heart size is normal.", "", "cardiomegaly"),
        ("The effusion has resolved.", "", "effusion"),
        ("Pneumothorax is not seen.", "", "pneumothorax"),
        ("Pneumonia cannot be excluded.", "pneumonia", ""),
        ("A nodule is not entirely excluded.", "nodule", ""),
        ("No change in the right nodule.", "nodule", ""),
        ("Subcutaneous emphysema. Pericardial effusion.", "", ""),
        ("The bones are unremarkable.", "", ""),
        ("No acute cardiopulmonary abnormality.", "", " ".join(FINDINGS)),
        ("Normal study.", "", " ".join(FINDINGS)),
    ],
)
def test_negation(report, asserted, denied):
    assert meaning(report) == Meaning(set(asserted.split()), set(denied.split()))
