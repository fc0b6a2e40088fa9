"""A trial beside the live service."""

import re
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from models.bundle.manifest import Label
from tests.support.films import NAME, PATIENT_ID, beside, chest, film
from tests.support.reloading import Configured, json_lines, own_bundle
from worker.admin.deployments.comparison.intervals import Auc, Share, sign_test
from worker.admin.deployments.comparison.labels import match_labels
from worker.admin.deployments.comparison.pairs import Pair
from worker.admin.feedback.label_table import read_label_table
from worker.errors import InvalidRequestError, NoMatchError

LABELS = [Label(name=name, meaning=meaning, code="1") for name, meaning in (("mass", "Mass"), ("tb", "Tuberculosis"))]
TRUTH = {"0012": {"mass": True, "tb": True}, "A7": {"mass": False, "tb": False}}


def models(live, *trials):
    return {"models": {"tb": {"bundle": live, "trials": list(trials)}}}


def test_a_comparison_as_a_table_as_json_and_as_a_page(site, tmp_path):
    live, trial = own_bundle("old", -5), own_bundle("wide", 5, labels=(("tuberculosis", 0.4), ("cavity", 0.4)))
    accessions = ["<b>1", *(f"00{number}" for number in range(2, 9))]
    table, page = tmp_path / "labels.csv", tmp_path / "page.html"
    table.write_text("Accession No;Tuberculosis\n<b>1;no\n" + "".join(f"{n};yes\n" for n in (2, 3, 4, 5, 6, 7, 99)))
    with Configured(site).listening(**models(live)) as configured:
        site.process(film(AccessionNumber="BEFORE"))
        with pytest.raises(NoMatchError, match="no trial"):
            configured.command("models", "compare")
        configured.reload(**models(live, trial))
        site.process(*(films := [film(AccessionNumber=accession) for accession in accessions]))
        site.process(beside(films[1], chest(1.2), AccessionNumber="002"))
        # Neither a switch nor a reread makes the trial its own partner.
        configured.reload(**models(trial, live))
        configured.command("jobs", "reread", "--accession", "003", "--yes")
        site.process()
        configured.reload(**models(live, trial))
        site.receive(film())
        site.tick()

        (said,) = json_lines(configured.command("models", "compare", "--labels", table, "--json", "--html", page))
        printed = configured.command("models", "compare", "tb", "--trial", "tb.wide", "--labels", table)[1]
        with pytest.raises(NoMatchError):
            configured.command("models", "compare", "--until", date.today() - timedelta(days=1))

    assert [said[key] for key in ("studies", "scored", "labelled", "unpaired")] == [8, 8, 7, {"still queued": 1}]
    assert [(one["name"], one["statuses"]) for one in said["live"]] == [("tb.old", {"done": 8})]
    assert said["left_out_of_labels"] == {"not of a study that both scored": 1}
    shared, new = said["findings"]
    assert [shared[side]["flagged"]["value"] for side in ("live", "trial")] == [0, 1]
    assert [shared["trial"][key]["count"] for key in ("sensitivity", "specificity")] == [6, 0]
    assert [shared["right"][key] for key in ("live", "trial", "p_value", "better")] == [1, 6, 0.125, None]
    assert (new["label"], new["live"]["flagged"], new["only_trial"]) == ("cavity", None, 0)
    right = {one["accession"]: one["right"].get("tuberculosis") for one in said["disagreements"]}
    assert right == dict.fromkeys(accessions, "trial") | {"<b>1": "live", "008": None}

    assert re.search(r"tuberculosis +1 +6 +85.7% \(48.7% to 97.4%\) +0.12 +cannot tell", printed)
    html = page.read_text()
    assert (html.count("<svg"), "&lt;b&gt;1" in html, "<b>1" in html) == (3, True, False)
    assert not re.search(rf"{NAME[:5]}|{PATIENT_ID}|https?:", html + printed)


def test_a_study_that_only_one_of_them_declines_is_a_disagreement(make_site):
    site, trial = make_site(routes=[]), own_bundle("any", 5, "chest", (("mass", 0.4),))
    keys = {"routes": [{"name": "films", "model": "chest"}], "models": {"chest": {"trials": [trial]}}}
    with Configured(site).listening(**keys) as configured:
        site.process(film(ViewPosition="LL"))
        printed = configured.command("models", "compare")[1]
    assert "Scored by both: 0. Disagreements: 1." in printed
    assert "live: declined; trial: done" in printed


def labels_of(tmp_path, content, accessions=(("0012", "p"), ("A7", "q"))):
    (path := tmp_path / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    pairs = [Pair("1.2", accession, patient, None, None) for accession, patient in accessions]
    return match_labels(read_label_table(path, LABELS), pairs)


@pytest.mark.parametrize(
    "text",
    [
        "accession,findings\n0012,mass|tb\nA7,none\n",
        '\ufeffMarch\r\n\r\n"Accession Number";Finding Labels\r\n12;"Mass, Tuberculosis"\r\n;\r\na7;No Finding',
        "Label\tAccessionNumber\nmass\t'0012\ntb\t0012\nnormal\tA7\nLabel\tAccessionNumber\n",
        'Acc #,Reader,Mass,Tuberculosis\n"=""0012""",x,1.0,TRUE\nA7,x,0,No\nA7,y,,-1\n',
        "accession,finding,present\n12.0,mass,yes\n12.0,tb,1\nA7,mass|tb,no\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert labels_of(tmp_path, text).by_accession == TRUTH


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("accession,mass\n1.23457E+11,1", "line 2: a spreadsheet has rounded"),
        ("accession,mass\n12,maybe", "line 2: mass is 'maybe'"),
        ("accession,mass\n12,1\n0012,0", "line 3: an earlier line says the opposite"),
        ("accession,findings\n12,mass\n12,none", "line 3: one line gives this study a finding"),
        ("accession,findings\n12,mas", "line 2: unknown finding 'mas'"),
        ("accession,tb,Tuberculosis\n12,1,0", "two columns for tb"),
        ("study,mass\n12,1", "no header with the columns accession"),
        ("accession,fracture\n12,1", "a column for each finding: mass, tb"),
        ("accession,mass\n12,1".encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_a_table_that_is_ambiguous_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InvalidRequestError, match=message):
        labels_of(tmp_path, content)


def test_no_label_goes_to_a_study_that_it_may_not_be_about(tmp_path):
    studies = [("012", "p"), ("0012", "q"), ("5", "r"), ("A7", "s"), ("A7", "t")]
    labels = labels_of(tmp_path, "accession,mass\n12,1\n005,1\nA7,1", studies)
    assert (labels.by_accession, sum(labels.left_out.values())) == ({}, 3)


@given(st.integers(0, 3000), st.integers(1, 3000))
def test_shares_and_the_test_agree_with_scipy(wins, losses):
    share, reference = Share.of(np.arange(wins + losses) < wins), binomtest(wins, wins + losses)
    assert (share.low, share.high) == pytest.approx(reference.proportion_ci(method="wilson"), abs=1e-4)
    assert sign_test(wins, losses) == pytest.approx(reference.pvalue, abs=1e-9)


def test_the_auc_is_scikit_learns_and_its_interval_covers_the_true_one():
    random, truth, covered = np.random.default_rng(0), np.arange(120) < 30, []
    for _ in range(400):
        scores = random.normal(truth.astype(float))
        auc = Auc.of(truth, scores)
        covered.append(auc.low < 0.7602 < auc.high)  # The chance that N(1, 1) exceeds N(0, 1).
    assert 0.93 < np.mean(covered) < 0.98
    assert Auc.of(truth, scores.round()).value == pytest.approx(roc_auc_score(truth, scores.round()), abs=1e-4)
    assert Auc.of(truth, truth.astype(float)) == Auc(1, None, None)
