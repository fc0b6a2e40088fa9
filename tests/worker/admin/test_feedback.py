"""Readers' verdicts from a table, and as the labels of evaluate, calibrate and train."""

import json
import random

import numpy as np
import pytest
from pydicom import uid

from models.bundle.folders import open_bundle
from models.data.sources import draw_split
from tests.support.data import examples, pixels
from tests.support.films import beside, chest, film
from tests.support.own_models import import_own, spot_finder
from worker.admin.feedback.examples import FeedbackExampleService
from worker.admin.review.sampling import ReviewService
from worker.admin.review.verdicts import Feedback, VerdictService
from worker.errors import InvalidRequestError, NoMatchError


def imported(site, tmp_path, text, *options):
    (table := tmp_path / "verdicts.csv").write_text(text, "utf-8-sig", newline="\r\n")
    return site.command("feedback", "import", table, *options)[1]


def test_a_table_is_recorded_once_and_whole_or_not_at_all(site, tmp_path):
    site.process(film(AccessionNumber="A1"), film(chest(1.1), AccessionNumber="A2"))
    table = "Accession;Findings;Reader;Note\nA1;Pleural effusion|mass;R1;=a note\nA2;none;;\n"
    for wrong, cause in [
        (table + "A9;mass;;\n", "line 4: there is no such study. Nothing was recorded"),
        (table + "A2;mass;;\n", "line 4"),
        (table.replace("mass", "maas"), "line 2.*maas"),
        (table.replace("A2", "1.23457E+11"), "line 3: a spreadsheet has rounded"),
    ]:
        with pytest.raises(InvalidRequestError, match=cause):
            imported(site, tmp_path, wrong)
    assert site.events("verdict") == []
    assert imported(site, tmp_path, table + "A9;mass;;\n", "--skip-unmatched").startswith(
        "Recorded 2 verdict(s). 0 had"
    )
    assert imported(site, tmp_path, table).startswith("Recorded 0 verdict(s). 2 had")
    first, second = site.events("verdict")
    assert ([label for label, there in first["present"].items() if there], first["reader"]) == (
        ["effusion", "mass"],
        "R1",
    )
    assert (len(second["present"]), any(second["present"].values())) == (14, False)
    imported(site, tmp_path, "accession,findings,present\nA2,nodule,yes\n")
    assert site.events("verdict")[-1]["present"] == {"nodule": True}
    assert "a note" not in json.dumps(site.events())


def test_only_a_verdict_on_one_stored_image_is_an_example(make_site, caplog):
    site = make_site()
    with pytest.raises(NoMatchError, match="since there is none"):
        site.service(FeedbackExampleService).examples("chest")
    site.process(pruned := film())
    site.prune()
    site.process(single := film(), pair := film(), beside(pair, chest(1.3)))
    verdicts = site.service(VerdictService)
    verdicts.give(
        Feedback(verdicts.target("chest", one.StudyInstanceUID).result, {"mass": True})
        for one in (pruned, single, pair)
    )
    (example,) = site.service(FeedbackExampleService).examples("chest")
    assert (example.image, example.weight("mass"), example.weight("nodule")) == (single.SOPInstanceUID, 1, 0)
    assert "2 of the judged studies are left out" in caplog.text
    with pytest.raises(NoMatchError, match="1 as not every finding was judged"):
        site.service(FeedbackExampleService).examples("chest", whole_only=True)


def test_figures_and_thresholds_allow_for_the_sampling_or_say_that_they_cannot(make_site, tmp_path):
    """The model scores brightness, and flags only the brightest third of the cases."""

    def lit(level, **tags):
        picture = np.zeros((256, 256), np.uint16)
        picture[:level], picture[-1, -1] = 4095, 4095
        return film(picture, **tags)

    probe = import_own(tmp_path / "probe", network=spot_finder(), labels={"tuberculosis": 0.5})
    (first := make_site(routes=[{"name": "tb", "model": str(probe)}])).process(lit(200))
    bundle = import_own(
        tmp_path / "live", network=spot_finder(), labels={"tuberculosis": first.jobs()[0]["findings"][0]["score"]}
    )
    site = make_site(routes=[{"name": "tb", "model": str(bundle)}], console={"review_unflagged": 0.5})
    levels = [*range(60, 150, 3), *range(150, 225, 2)]
    site.process(*(lit(level, PatientID=f"P{level}") for level in levels))
    verdicts, jobs = site.service(VerdictService), site.jobs()
    ill = {
        verdicts.target("tb", job["study_uid"]).result: level >= 150 for job, level in zip(jobs, levels, strict=True)
    }
    flagged = [result for result, job in zip(ill, jobs, strict=True) if job["findings"][0]["flagged"]]

    def figures():
        return json.loads(site.command("evaluate", bundle, "--from-feedback", "--json")[1])

    verdicts.give(Feedback(result, {"tuberculosis": ill[result]}) for result in (*flagged, 1))
    chosen = figures()
    assert (chosen["sampling"], chosen["labels"]["tuberculosis"]["sensitivity"]["value"]) == ("unknown", 1)
    assert (
        "cannot allow for how" in site.command("evaluate", bundle, "--from-feedback", "--html", tmp_path / "e.html")[1]
    )
    assert "cannot allow for how" in (tmp_path / "e.html").read_text()

    random.seed(0)
    review, drawn = site.service(ReviewService), []
    while len(drawn) < 20:
        draw = review.next()
        if draw.result in (*flagged, 1):
            review.skip(draw.draw)
        else:
            review.answer(draw.draw, Feedback(draw.result, {"tuberculosis": ill[draw.result]}))
            drawn.append(ill[draw.result])
    missed = np.mean(drawn) * (len(levels) - len(flagged) - 1)
    weighted = figures()
    assert weighted["sampling"] == "weighted"
    assert weighted["labels"]["tuberculosis"]["sensitivity"]["value"] == round(
        len(flagged) / (len(flagged) + missed), 4
    )

    verdicts.give(Feedback(result, {"tuberculosis": there}) for result, there in ill.items())
    assert site.command("calibrate", bundle, "--from-feedback", "--sensitivity=0.95", "--out", tmp_path / "new")[0] == 0
    manifest = open_bundle(tmp_path / "new").manifest
    assert manifest.labels[0].threshold < open_bundle(bundle).manifest.labels[0].threshold
    tested = sum(draw_split(f"P{level}", "") == "test" for level in levels)
    assert (manifest.thresholds.images, manifest.figures[0].images) == (len(levels) - tested, tested)
    again = json.loads(site.command("evaluate", tmp_path / "new", "--from-feedback", "--json")[1])
    assert (again["split"], again["images"]) == ("test", tested)


def test_a_bundle_is_trained_from_verdicts_alone(make_site, tmp_path):
    site, lesions = make_site(), examples("skin", "isic2016.zip", "train")
    patients = [f"P{number}" for number in range(100)]
    ids = [[one for one in patients if draw_split(one, "") == split][:4] for split in ("train", "val", "test")]
    rows = ["accession,findings"]
    for number, patient in enumerate(one for split in ids for one in split):
        label = ("melanoma", "no_finding")[number % 2]
        picture = pixels([one for one in lesions if label in one.labels][number])
        tags = {"SOPClassUID": uid.DermoscopicPhotographyImageStorage, "Modality": "DMS", "BodyPartExamined": None}
        site.receive(film(picture, 8, "RGB", PatientID=patient, AccessionNumber=f"A{number}", **tags))
        rows.append(f"A{number},{label}")
    site.work()
    imported(site, tmp_path, "\n".join(rows), "--model", "skin")
    options = ["--preset=resnet", "--set=epochs=1", "--set=network=resnet18", "--set=side=64"]
    assert site.command("train", "skin", "--from-feedback", "--out", tmp_path / "mine", *options)[0] == 0
    assert open_bundle(tmp_path / "mine").manifest.training.data == {"feedback": 4}
    with pytest.raises(InvalidRequestError, match="needs reports"):
        site.command("train", "chest-report", "--from-feedback", "--out", tmp_path / "other")
    with pytest.raises(InvalidRequestError, match="or --from-feedback"):
        site.command("evaluate", "skin")
