from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from dicom_node.imaging.pixels import decode
from models.bundle import backbones
from models.bundle.folders import open_bundle
from models.bundle.manifest import Preprocessing
from models.data.images import load_image
from models.data.sources import read_examples
from models.errors import ModelError
from models.nn.lora import adapt, merge, trained_tensors
from models.nn.vit import DINOV2
from models.tasks.chest.augmentation import inside_boxes, varied
from models.tasks.chest.labels import NODES, VOCABULARY
from models.tasks.chest.network import ChestNetwork
from models.tasks.chest.options import PRESETS
from models.training import checkpoints
from models.training.chest.film_cache import Film, FilmCache
from models.training.chest.radiographs import read_radiographs
from models.training.chest.stages.branches import architecture, fit_branches
from models.training.chest.stages.features import Features
from models.training.chest.stages.graph import adjacency, label_vectors
from models.training.chest.stages.losses import disagreement, misplacement
from models.training.chest.stages.stage_two import fit_graph
from models.training.loop import Fitter, Halving, Schedule
from models.training.recipe import Recipe, choose_options
from tests.support.commands import json_lines, wetread
from tests.support.films import LEG, chest, encoded, film, saved

SMALL = ["side=128", "detail_patch=32", "shape_patch=64"]


@pytest.fixture
def data(tmp_path):
    """Sixteen films, as PNG and as DICOM. Every other one has a bright square, labelled as a mass."""
    (folder := tmp_path / "films").mkdir()
    lines = ["image,labels,group,split"]
    for index in range(16):
        pixels = (chest(0.9 + index / 80) >> 4).astype(np.uint8)
        pixels[150:250, 80:180] |= 255 * (index % 2)
        Image.fromarray(pixels).save(folder / f"{index}.png")
        name = saved(film(pixels, 8), folder).name if index >= 14 else f"{index}.png"
        lines.append(
            f"{name},{('No Finding', 'Mass')[index % 2]},{index},{('train', 'train', 'val', 'test')[index // 4]}"
        )
    (folder / "labels.csv").write_text("\n".join(lines))
    (folder / "boxes.csv").write_text("image,label,left,top,width,height\n1.png,Mass,80,150,100,100")
    return folder


def network(preset="shipped", *changes):
    torch.manual_seed(0)
    sizes = architecture(choose_options(PRESETS, preset, changes))
    return ChestNetwork(DINOV2, backbones.download(DINOV2), 384, sizes, len(NODES))


def test_the_papers_preset_trains_every_weight_and_halves_the_rate():
    assert all(tensor.requires_grad for tensor in network("paper").parameters())
    assert [Halving(100, 1e-3, 64).rate(epoch / 100) for epoch in (0.5, 9.5, 10.5, 25)] == [1e-3, 1e-3, 5e-4, 2.5e-4]


def test_the_patch_sizes_are_options():
    net = network("shipped", "detail_patch=48", "shape_patch=96")
    assert [branch.vit.patch_embed.num_patches for branch in (net.detail, net.shape)] == [64, 16]
    assert network("shipped", "network=one_vit").features(torch.randn(2, 1, 96, 96)).branches.shape == (2, 15, 1, 256)
    with pytest.raises(ModelError, match="must divide the side, which is 384"):
        network("shipped", "shape_patch=100")


def test_merged_adapters_give_the_same_output():
    block = nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.Linear(8, 3)).requires_grad_(False)
    x = torch.randn(2, 5, 6)
    before = block(x)
    adapt(block, rank=2)
    assert torch.allclose(block(x), before, atol=1e-6)
    assert set(trained_tensors(block)) == {"0.down", "0.up", "1.weight", "1.bias", "2.down", "2.up"}
    nn.init.normal_(block[0].up)
    adapted = block(x)
    merge(block)
    assert torch.allclose(block(x), adapted, atol=1e-5)
    assert not torch.allclose(adapted, before, atol=0.01)


def test_merged_convolution_adapters_give_the_same_output():
    block, x = nn.Sequential(nn.Conv2d(4, 6, 3, stride=2, padding=1)).requires_grad_(False), torch.randn(2, 4, 9, 9)
    before = block(x)
    adapt(block, rank=2)
    nn.init.normal_(block[0].up)
    adapted = block(x)
    merge(block)
    assert torch.allclose(block(x), adapted, atol=1e-5)
    assert not torch.allclose(adapted, before, atol=0.01)


def test_edges_are_conditional_probabilities():
    truth = np.array([[1, 1, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]], bool)
    expected = [[0.8, 0.2 * 2 / 3, 0.2 / 3, 0], [0.2, 0.8, 0, 0], [0.2, 0, 0.8, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(adjacency(truth), expected)


def test_label_vectors_are_seeded_and_follow_the_corpus():
    truth = np.random.default_rng(0).random((50, len(NODES))) < 0.2
    vectors = label_vectors(NODES, truth, None, 0)
    assert torch.equal(vectors, label_vectors(NODES, truth, None, 0))
    assert not torch.equal(vectors, label_vectors(NODES, truth, "Pleural thickening beside a mass.", 0))


def test_stage_two_keeps_what_stage_one_learned():
    net, branches = network(), torch.randn(320, len(NODES), 2, 256)
    logits = net.classify(branches).detach()
    truth = (logits > logits.quantile(0.8, dim=0)).numpy()
    val = Features(branches[20:], truth[20:])
    fit_graph(net, Features(branches[:20], truth[:20]), val, truth, None, Halving(30, 2e-5, 64), 0)
    assert val.mean_auc(net) > 0.97


def test_stage_two_learns_and_leaves_the_branches_alone():
    net = network("shipped", "pooling=maximum")
    before = {name: tensor.clone() for name, tensor in trained_tensors(net).items()}
    branches = torch.randn(900, 2, 256)
    branches[:, 1, : len(NODES)] *= 4
    truth = (branches[:, 1, : len(NODES)] > 3).numpy()
    val = Features(branches[600:], truth[600:])
    fit_graph(net, Features(branches[:600], truth[:600]), val, truth[:600], None, Halving(30, 1e-3, 64), 0)
    assert val.mean_auc(net) > 0.85
    changed = {name for name, tensor in trained_tensors(net).items() if not torch.equal(tensor, before[name])}
    assert changed == {"fusion.weight", "fusion.bias", "head.weight", "head.bias"}


def test_a_box_follows_its_finding_through_the_borders_and_every_random_change(data, tmp_path):
    Image.fromarray(np.pad(np.asarray(Image.open(data / "1.png")), ((0, 90), (0, 40)))).save(data / "1.png")
    example = read_examples([data], VOCABULARY)[1]
    cache, cpu = cached([example], tmp_path), torch.device("cpu")
    torch.manual_seed(0)
    films, origins = varied(cache.films([example] * 12, cpu))
    inside = inside_boxes(origins, cache.boxes([example] * 12, cpu), 16)
    assert not inside[:, NODES.index("nodule")].any()
    for cells, box in zip(
        nn.functional.adaptive_avg_pool2d(films[:, 0], 16), inside[:, NODES.index("mass")], strict=True
    ):
        assert cells[box == 1].min() > cells.median()


def test_the_losses_are_least_when_views_agree_and_attention_fills_the_box():
    logits = torch.randn(3, 15)
    assert disagreement(torch.cat([logits, logits])) == 0 < disagreement(torch.cat([logits, logits + 1]))
    box = torch.zeros(1, 2, 4, 4)
    box[0, 0, :2, :2] = 1
    assert misplacement(box / 4, box) < misplacement(torch.full_like(box, 1 / 16), box) < misplacement(box.flip(3), box)


def test_the_last_epochs_weights_are_averaged(tmp_path):
    layer, seen = nn.Linear(1, 1), []
    example = type("Example", (), {"source": "", "image": "", "labels": ()})
    schedule = Schedule(4, 0.1, 4, annealed=False, averaged=3)
    Fitter(layer, 0, tmp_path, "").fit(
        "", schedule, [example], lambda *_: layer.bias.sum(), lambda: seen.append(layer.bias.item()) or 0
    )
    assert layer.bias.item() == pytest.approx(np.mean(seen[1:]))
    assert len(set(seen)) == 4


def cached(examples, folder, side=128):
    how = Preprocessing(method="upright-trimmed-standardised", side=side, colour=False)
    return FilmCache(folder, examples, side, lambda example: Film.of(example, load_image, how))


def test_a_stopped_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    examples = read_examples([data], VOCABULARY)[:4]
    changes = ["epochs=2", "averaged_epochs=2", "coarse_epochs=1", "consistency=0.2"]
    options = choose_options(PRESETS, "shipped", [*SMALL, *changes])

    def run(folder):
        recipe = Recipe(tmp_path / folder, "site", "", None, options, 0, "cpu")
        stage = fit_branches(recipe, backbones.describe(DINOV2), cached(examples, tmp_path), examples, examples)
        return trained_tensors(stage.network)

    def save_and_stop(*arguments, save=checkpoints.save):
        save(*arguments)
        raise InterruptedError

    straight = run("straight")
    monkeypatch.setattr(checkpoints, "save", save_and_stop)
    for _ in range(3):
        with pytest.raises(InterruptedError):
            run("stopped")
    assert all(torch.equal(tensor, straight[name]) for name, tensor in run("stopped").items())


def test_a_kind_of_radiograph_that_will_not_be_learned_is_named(tmp_path, caplog):
    for name in ("train/other_radiograph/2.dcm", "train/lateral_chest/1.dcm"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert {(*one.labels, one.split) for one in read_radiographs(tmp_path)} == {("other", "val"), ("lateral", "train")}
    (warning,) = (message for message in caplog.messages if "will not learn" in message)
    assert "other anatomy" in warning


def test_train_writes_a_bundle_that_evaluates_to_its_own_figures(data, tmp_path):
    out = tmp_path / "mine"
    (legs := tmp_path / "radiographs" / "train" / "other_radiograph").mkdir(parents=True)
    leg = legs / "leg.dcm"  # A hash of the name decides whether it trains or validates.
    leg.write_bytes(encoded(film((decode(BytesIO(LEG.read_bytes())).picture[::8, ::8] * 255).astype(np.uint8), 8)))
    changes = [*SMALL, "coarse_epochs=1", "epochs=1", f"radiographs={tmp_path / 'radiographs'}"]
    run = wetread("train", "chest", data, "--out", out, *(f"--set={one}" for one in changes), "--credit", "Ours")
    assert run.returncode == 0, run.stderr
    manifest = open_bundle(out).manifest
    assert (manifest.name, manifest.training.data, manifest.training.credit) == ("chest.site", {"films": 8}, "Ours")
    (declined,) = json_lines(wetread("read", leg, "--model", out, "--json"))
    assert "but like other anatomy" in declined["reason"]
    assert {label.threshold for label in manifest.labels} == {None}
    assert json_lines(wetread("evaluate", out, data, "--json")) == [manifest.figures[0].model_dump()]
    assert wetread("train", "chest", data, "--out", out).returncode == 2
