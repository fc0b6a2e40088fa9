"""A site trains, measures and calibrates a bundle of its own, and reads with it."""

import json
import re
from functools import cache

import pytest
import torch
from PIL import Image

from models.bundle import backbones
from models.bundle.folders import open_bundle
from models.bundle.manifest import Aims
from models.errors import ModelError
from models.nn.vit import DINOV2
from models.tasks.colon.network import Cnn, CnnSizes
from models.tasks.colon.options import PRESETS
from models.training import loop
from models.training.calibration import check_listed
from models.training.recipe import choose_options
from tests.support.commands import json_lines, wetread
from tests.support.data import examples, fields
from tests.support.films import saved
from tests.support.slides import micrograph


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Class folders, with the test images as DICOM."""
    root = tmp_path_factory.mktemp("data") / "<b>ours"
    for kind in ("adenocarcinoma", "polyp"):
        for index, field in enumerate(fields(kind)[:45]):
            split = ("train", "val", "test")[index % 3]
            (folder := root / split / kind / f"{kind}{index}").mkdir(parents=True)
            saved(micrograph(field), folder) if split == "test" else Image.fromarray(field).save(folder / "1.tif")
    return root


def test_the_papers_network_trains_and_is_served(data, tmp_path, make_site):
    options = ["--preset", "paper", "--set", "epochs=2", "--set", "attention=spatial", "--set", "field_microns=270"]
    run = wetread("train", "colon", data, "--out", tmp_path / "new" / "mine", *options)
    assert run.returncode == 0, run.stderr
    manifest = open_bundle(tmp_path / "new" / "mine").manifest
    assert (manifest.architecture["attention"], manifest.scale.assumed) == ("spatial", False)
    assert (manifest.training.data, manifest.training.recipe["learning_rate"]) == ({"<b>ours": 30}, 1e-3)

    site = make_site(routes=[{"name": "mine", "model": str(tmp_path / "new" / "mine")}])
    site.process(micrograph(fields("polyp")[1]), micrograph(fields("polyp")[4]))
    assert "done" in site.statuses()
    assert site.problems() == []


def test_calibrate_sets_thresholds_and_evaluate_shows_them(data, tmp_path, readers):
    shipped, aims = readers("colon").bundle, ("--sensitivity", 0.6, "--listed-sensitivity", 0.8)
    run = wetread("calibrate", "colon", data, "--out", tmp_path / "ours", *aims)
    assert run.returncode == 0, run.stderr
    manifest = open_bundle(tmp_path / "ours").manifest
    assert (manifest.name, manifest.weights_sha256) == ("colon.site", shipped.manifest.weights_sha256)
    assert (manifest.thresholds.calibrated_from, manifest.thresholds.data) == (shipped.digest, "<b>ours")
    assert manifest.labels[0].threshold > shipped.manifest.labels[0].threshold
    test, val = manifest.figures
    assert (val.split, val.images, test.images) == ("train+val", 60, 30)
    assert 0.55 <= val.labels["carcinoma_or_high_grade"].sensitivity.value <= 0.7
    assert manifest.thresholds.listed_sensitivity == 0.8 <= val.films.abnormal_listed.value < 0.9
    rule = manifest.study_rule
    assert (rule.extent, rule.declines) == (3, False)
    assert rule.levels[1] > shipped.manifest.study_rule.levels[1]

    page, scores = tmp_path / "page.html", tmp_path / "scores"
    run = wetread("evaluate", tmp_path / "ours", data, "--json", "--html", page, "--scores", scores)
    assert json_lines(run) == [test.model_dump()]
    assert {json.loads(line)["classes"][0] for line in scores.read_text().splitlines()} == {"adenocarcinoma", "polyp"}
    html = page.read_text()
    assert "30 test images of &lt;b&gt;ours" in html
    assert str(test.labels["carcinoma_or_high_grade"].f1) in re.sub("<small>", " ", html)
    assert html.count("<svg") == 2
    assert not re.search("<b>|<script|http|src=", html)


def test_a_site_gives_its_own_aims_for_the_two_levels_of_chest(tmp_path, reader):
    films = examples("chest", "chestxray14-384.zip", "train")
    hearts = [one for one in films if "cardiomegaly" in one.labels][:18]
    normal = [one for one in films if one.labels == {"no_finding"}][:34]
    lines = ["image,labels,group,split"]
    for kind, chosen in (("Cardiomegaly", hearts), ("No Finding", normal[:32]), ("Other", normal[32:])):
        for number, example in enumerate(chosen):
            (tmp_path / f"{kind}{number}.webp").write_bytes(example.file.read_bytes())
            lines.append(f"{kind}{number}.webp,{kind},{kind}{number},{'val' if number % 8 else 'test'}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    run = wetread("calibrate", "chest", tmp_path, "--out", tmp_path / "ours", "--normal-flagged", 0.04)
    assert run.returncode == 0, run.stderr
    assert "flagged or borderline" in run.stdout
    manifest = open_bundle(tmp_path / "ours").manifest
    assert manifest.thresholds.aims == reader.manifest.thresholds.aims.model_copy(update={"normal_flagged": 0.04})
    _, val = manifest.figures
    assert (val.images, val.with_finding) == (44, 16)
    assert val.films.normal_flagged.value <= 0.04 < val.films.normal_listed.value
    assert [label.name for label in manifest.labels if label.threshold] == ["cardiomegaly"]
    assert [label.placed for label in manifest.labels] == [label.placed for label in reader.manifest.labels]
    refused = wetread("calibrate", "chest", tmp_path, "--out", tmp_path / "no", "--normal-flagged", 0.9)
    assert (refused.returncode, "cannot be under" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("preset", "change", "message"),
    [
        ("huge", "epochs=1", "no preset 'huge'; use shipped, cnn, paper"),
        ("paper", "epoch=1", "no option 'epoch'; use side, "),
        ("paper", "epochs", "epochs: Input should be a valid integer"),
        ("paper", "sensitivity=95", "sensitivity: Input should be less than or equal to 1"),
    ],
)
def test_wrong_options(preset, change, message):
    with pytest.raises(ModelError, match=message):
        choose_options(PRESETS, preset, [change])


@pytest.mark.parametrize(("aim", "message"), [(0.9, "cannot be under"), (Aims(), "use --normal-listed")])
def test_a_listed_sensitivity_must_go_with_the_aim_for_flags(aim, message):
    with pytest.raises(ModelError, match=message):
        check_listed(aim, 0.8)


def test_each_attention_can_be_left_out():
    @cache
    def size(attention):
        network = Cnn(DINOV2, backbones.download(DINOV2), CnnSizes(attention=attention))
        return sum(tensor.numel() for tensor in network.blocks.parameters())

    assert size("spatial") - size("none") == size("both") - size("channel") == 3 * (2 * 3 * 3 + 1)
    assert size("channel") > size("spatial")


@pytest.mark.parametrize("hardware", [True, False])
def test_mixed_precision_is_used_where_the_hardware_has_it(tmp_path, monkeypatch, hardware):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": hardware})
    network, seen = torch.nn.Linear(2, 1), set()
    example = type("Example", (), {"source": "", "image": "", "labels": ()})

    def loss(batch, rng):
        output = network(torch.ones(len(batch), 2))
        seen.add(output.dtype)
        return output.sum()

    loop.Fitter(network, 0, tmp_path, "").fit("", loop.Schedule(1, 0.1, 4), [example], loss, float)
    assert (seen, network.weight.dtype) == ({torch.bfloat16 if hardware else torch.float32}, torch.float32)
