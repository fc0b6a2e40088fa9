"""An imported bundle is served, measured, audited and replayed like a shipped one."""

import json
import shutil

import numpy as np
import pytest

from models.bundle.folders import open_bundle
from models.bundle.manifest import NO_BACKBONE
from tests.support.films import film, saved
from tests.support.own_models import import_own, spot_finder, tiny_onnx, write_card
from tests.support.recordings import recording
from tests.support.reports import assert_valid, text_of
from tests.support.slides import level, same_slide


def radiograph(number, spot):
    pixels = np.random.default_rng(number).integers(0, 400, (128, 128), np.uint16)
    pixels[0, 0] = 4095
    pixels[30:70, 30 : 60 + number % 9] += np.uint16(3000 * spot)
    return film(pixels, PatientID=str(number))


def test_a_new_model_from_its_card_to_its_replay(make_site, tmp_path):
    labels = {"spot": {"threshold": 0.52, "meaning": "Größerer Fleck"}}
    card = write_card(tmp_path, labels=labels, network=spot_finder(), input={"mean": [0], "std": [1]})
    site = make_site(routes=[])
    status, said = site.command("models", "import", card, "--out", tmp_path / "imported")
    assert status == 0
    assert "could not be checked" in said
    assert {path.stat().st_mode for path in (tmp_path / "imported").iterdir()} == {card.stat().st_mode}

    for number in range(36):
        folder = tmp_path / "ours" / ("test" if number < 12 else "val") / ("normal", "spot")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        saved(radiograph(number, number % 2), folder)
    page = tmp_path / "page.html"
    _, figures = site.command("evaluate", tmp_path / "imported", tmp_path / "ours", "--json", "--html", page)
    assert json.loads(figures)["mean_auc"]["value"] == 1
    assert "are those of its card" in page.read_text()
    assert site.command("calibrate", tmp_path / "imported", tmp_path / "ours", "--out", tmp_path / "measured")[0] == 0

    for name in ("imported", "measured"):
        site.restart(routes=[{"name": "all", "model": "tb"}], models={"tb": {"bundle": str(tmp_path / name)}})
        site.process(radiograph(8, True))
    before, after = (text_of(one) for one in site.delivered() if "Basic Text" in one.SOPClassUID.name)
    assert "not measured here" in before
    assert "not measured here" not in after
    assert "12 test images of ours" in after
    for text in (before, after):
        assert "Größerer Fleck" in text
        assert "suitability was not checked" in text
    for path in site.folder.results.iterdir():
        assert_valid(path)

    for name in ("imported", "measured"):
        shutil.rmtree(tmp_path / name)
    assert [rerun["verdict"] for rerun in site.replay()] == ["identical"] * 2
    site.folder.keep_backbone(NO_BACKBONE)  # As a worker does when it loads the bundle.
    assert site.problems() == []


def test_a_disabled_finding_stays_out_of_a_replay_after_it_is_enabled_again(make_site, tmp_path):
    table = {"bundle": str(import_own(tmp_path, labels={"one": 0.1, "two": 0.1}))}
    site = make_site(routes=[{"name": "all", "model": "tb"}], models={"tb": table | {"disabled_findings": ["one"]}})
    site.process(film())
    site.restart(models={"tb": table})
    (rerun,) = site.replay()
    assert rerun["verdict"] == "identical"
    assert [finding["label"] for finding in rerun["findings"]] == ["two"]


STAINED = np.random.default_rng(0).integers(60, 180, (300, 400, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "images", "part"),
    [
        ("colon", lambda: level(STAINED, 1.2, **same_slide()), "slide"),
        ("capsule", lambda: [recording([STAINED] * 6)], "recording"),
    ],
)
def test_in_place_of_a_shipped_model_it_reads_slides_or_recordings(make_site, tmp_path, name, images, part):
    network = tiny_onnx(2, bias=(-5, 5), channels=3)
    network.graph.node[2].op_type = "GlobalMaxPool"  # So it gives no heat map.
    keys = {"labels": {"no_finding": None, "lesion": 0.5}, "activation": "softmax", "input": {"channels": 3}}
    bundle = import_own(tmp_path, name=name, network=network, **keys)
    assert not hasattr(open_bundle(bundle).manifest.study_rule, "levels")
    site = make_site(models={name: {"bundle": str(bundle)}}, worker={"heat_maps": True})
    site.process(*images())
    assert site.statuses() == ["done"]
    ((image,),) = (event["images"] for event in site.events("result"))
    assert image[part]
    assert image["scores"]["lesion"] > 0.9
