"""From the layouts of studies with reports to a bundle."""

import json
import zipfile
from functools import partial

import pytest
import torch

from models.bundle import backbones
from models.data.images import load_image
from models.errors import ModelError
from models.evaluation.chest_report.evaluate import evaluate_drafter
from models.tasks.chest_report.drafter import ReportDrafter
from models.tasks.chest_report.language.text import Words
from models.tasks.chest_report.options import PRESETS
from models.tasks.chest_report.studies import ReportedStudy, read_studies
from models.training.chest_report.design import common_sentences
from models.training.chest_report.train import train
from models.training.recipe import Recipe, choose_options
from tests.support.commands import json_lines, wetread
from tests.support.films import beside, chest, film, saved
from tests.support.needs import shared_data
from tests.support.reports import text_of
from worker.admin.bundles.pictures import patient_of

read = partial(read_studies, patient_of=patient_of)


@pytest.fixture
def iu(tmp_path):
    """Open-i's tables, with the images of three studies."""
    with zipfile.ZipFile(shared_data("iu-xray.zip")) as archive:
        archive.extractall(tmp_path / "iu", [name for name in archive.namelist() if name != "annotation.json"])
    return tmp_path / "iu"


def test_it_memorises_three_studies_and_gives_each_its_own_report(iu, tmp_path, make_site):
    three = read([iu])
    assert [(study.image, study.file.name[-8:-4], bool(study.lateral)) for study in three] == [
        (name, "1001", True) for name in ("7", "54", "1900")
    ]
    copies = [
        ReportedStudy(**vars(study) | {"split": split, "group": f"{study.group} {number}"})
        for number, split in enumerate(["train"] * 16 + ["val"])
        for study in three
    ]
    options = choose_options(
        PRESETS, "shipped", ["width=64", "layers=1", "batch=4", "epochs=12", "learning_rate=0.005"]
    )
    bundle = train(Recipe(tmp_path / "mine", "site", "", None, options, 0, "cpu"), copies, load_image)
    drafter = ReportDrafter(bundle, backbones.verified(bundle.manifest.backbone), torch.device("cpu"))
    words = Words(bundle.manifest.words)
    drafts = drafter.unchecked([drafter.see(load_image(study.file), load_image(study.lateral)) for study in three])
    assert drafts == [words.decode(words.target(study.report)) for study in three]
    assert (bundle.manifest.figures[0].model.distinct, bundle.manifest.views) == (3, 2)

    # Served, it takes a frontal alone or with a lateral, and what it memorised does not overrule the classifier.
    site, frontal = make_site(routes=[{"name": "mine", "model": str(bundle.folder)}]), film()
    site.process(frontal)
    site.process(beside(frontal, chest()[:, :300], ViewPosition="LL"))
    assert site.statuses() == ["done", "done"]
    for said in map(text_of, site.delivered()):
        assert "Possible mass." in said
        assert not any(phrase in said.lower() for phrase in ("lungs are clear", "composed", "frontal view only"))


def test_the_papers_preset_trains_on_a_sites_table_and_is_evaluated(tmp_path):
    (folder := tmp_path / "ours").mkdir()
    lines = ["Frontal;Lateral;Report;Split"]
    for index, split in enumerate(["train"] * 4 + ["val", "test", "test"]):
        frontal = film(chest(0.9 + index / 40), PatientID=str(index))
        lateral = saved(beside(frontal, PatientID=str(index)), folder).name * (index % 2)
        lines.append(f'{saved(frontal, folder).name};{lateral};"A mass; no effusion.\r\nThe bones are intact.";{split}')
    (folder / "reports.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    options = ["--preset=paper", "--set=visual=resnet18", "--set=width=32", "--set=epochs=1", "--set=kfea=false"]
    options.append("--set=reward_epochs=1")
    run = wetread("train", "chest-report", folder, "--out", tmp_path / "mine", *options)
    assert run.returncode == 0, run.stderr
    (trial,) = json_lines(wetread("evaluate", tmp_path / "mine", folder, "--json"))
    stated = json.loads((tmp_path / "mine" / "manifest.json").read_text())["figures"][0]
    assert {key: trial[key] for key in stated} == stated
    assert (trial["drafted"], trial["at_odds_served"], trial["constant_for_bleu"]["bleu"]) == (2, 0, [1, 1, 1, 1])


def test_a_missing_meteor_is_reported_before_any_study_is_drafted(iu, readers, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ModelError, match="METEOR needs Java"):
        evaluate_drafter(readers("chest-report"), readers("chest"), read([iu]), pytest.fail, meteor=True)


def test_r2gens_layout(tmp_path):
    zipfile.ZipFile(shared_data("iu-xray.zip")).extract("annotation.json", tmp_path)
    for path in ("CXR2384_IM-0942/0.png", "CXR2384_IM-0942/1.png", "CXR3030_IM-1405/0.png"):
        (tmp_path / "images" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / path).touch()
    found = [(study.split, set(study.labels), bool(study.lateral)) for study in read([tmp_path])]
    assert found == [("train", {"hernia"}, True), ("test", {"no_finding"}, False)]


def test_r2gens_split_over_open_is_images_takes_the_views_from_open_is_table(tmp_path):
    zipfile.ZipFile(shared_data("iu-xray.zip")).extract("annotation.json", tmp_path)
    table = ["uid,filename,projection", "3030,3030_IM-1.dcm.png,Lateral", "3030,3030_IM-2.dcm.png,Frontal"]
    (tmp_path / "indiana_projections.csv").write_text("\n".join(table))
    (tmp_path / "images").mkdir()
    for name in ("CXR3030_IM-1.png", "3030_IM-2.dcm.jpg"):
        (tmp_path / "images" / name).touch()
    (study,) = read([tmp_path])
    assert (study.split, study.file.name, study.lateral.name) == ("test", "3030_IM-2.dcm.jpg", "CXR3030_IM-1.png")


def test_two_patients_never_make_one_study(tmp_path):
    first, second = (saved(film(PatientID=name), tmp_path).name for name in "AB")
    (tmp_path / "reports.csv").write_text(f"frontal,lateral,report\n{first},{second},Clear.")
    with pytest.raises(ModelError, match="line 2: the frontal and the lateral are of different patients"):
        read([tmp_path])


def test_a_bundle_keeps_no_sentence_that_is_about_one_patient():
    def study(group, report):
        return ReportedStudy("", "", None, (), frozenset(), group, "train", None, report)

    usual = "The bones are intact. Left effusion. Compared with 3 May."
    studies = [*(study(group, usual) for group in "abc"), *[study("d", "Discussed with Ms Zzyzx.")] * 5]
    assert common_sentences(studies) == ("The bones are intact",)
