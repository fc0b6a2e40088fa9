import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

from models.bundle import backbones
from models.bundle.folders import WEIGHTS, open_bundle
from models.errors import ModelError
from models.nn.resnet import ResidualSizes, resnet_name
from models.tasks.capsule.network import CapsuleArchitecture, Relation, RelationNetwork
from models.training.binary.other_images import read_other_images
from models.training.capsule.few_shot import accuracies
from models.training.capsule.other_classes import OtherClasses
from tests.support.commands import wetread
from tests.support.recordings import frames

RESNET = resnet_name("resnet18")


@pytest.mark.parametrize("attention", [True, False])
def test_the_embedding_starts_as_the_pretrained_network(attention):
    sizes = CapsuleArchitecture(
        embedding=ResidualSizes(adapted_stages=2, rank=4), attention=attention, kinds=("bleeding",)
    )
    weights, x = backbones.download(RESNET), torch.randn(2, 3, 64, 64)
    network = RelationNetwork(RESNET, weights, 128, sizes).train()
    pretrained = timm.create_model(RESNET, pretrained=True, pretrained_cfg_overlay={"file": str(weights)}).eval()
    assert torch.allclose(network.embedding(x)[-1], pretrained.forward_features(x), atol=1e-3)
    assert sum(name.endswith(".se") for name, _ in network.named_modules()) == 8 * attention


def test_the_relation_is_a_convolution_over_the_concatenated_maps():
    relation, maps, examples = Relation(8, 7).eval(), torch.randn(3, 8, 7, 7), torch.randn(2, 8, 7, 7)
    torch.nn.init.normal_(relation.support.weight, std=0.1)
    kernel = torch.cat([relation.query.weight, relation.support.weight], dim=1)
    pairs = torch.stack([torch.cat([one, example]) for one in maps for example in examples])
    expected = relation.rest(torch.nn.functional.conv2d(pairs, kernel, padding=1)).view(3, 2)
    assert torch.allclose(relation(maps, relation.support(examples)), expected, atol=1e-5)


def test_a_pooled_network_starts_as_the_nearest_mean():
    sizes = CapsuleArchitecture(
        embedding=ResidualSizes(adapted_stages=2, rank=4), attention=False, pooled=True, kinds=()
    )
    network = RelationNetwork(RESNET, backbones.download(RESNET), 128, sizes).eval()
    relation, mean = accuracies(network, [torch.rand(12, 512, 4, 4) for _ in range(2)], shots=1).T
    assert (relation == mean).all()
    assert 0 < mean.mean() < 1


def test_episodes_of_other_classes_never_show_a_held_out_one(tmp_path):
    for grey, name in enumerate(("fat", "muscle", "stroma")):
        (tmp_path / name).mkdir()
        for index in range(12):
            Image.new("L", (20, 20), grey).save(tmp_path / name / f"{index}.png")
    sources, rng = read_other_images(str(tmp_path)), np.random.default_rng(0)
    others = OtherClasses(sources, ["muscle"], 16)
    for _ in range(5):
        greys = [round(255 * picture.max()) for picture in others.episode(2, 3, rng)]
        assert greys in ([0, 0, 0, 2, 2, 2], [2, 2, 2, 0, 0, 0])
    with pytest.raises(ModelError, match="held_out names 'bone'"):
        OtherClasses(sources, ["bone"], 16)


def test_the_papers_preset_writes_a_bundle_with_a_support_for_each_class(tmp_path):
    for kind in ("bleeding", "non_bleeding"):
        for index, picture in enumerate(frames(kind)[:16]):
            (folder := tmp_path / "ours" / ("train" if index % 4 else "val") / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / f"{index}.png")
    options = ["--preset=paper", "--set=epochs=1", "--set=side=128", "--set=batch=12"]
    run = wetread("train", "capsule", tmp_path / "ours", "--out", tmp_path / "mine", *options)
    assert run.returncode == 0, run.stderr
    bleeding, other = load_file(tmp_path / "mine" / WEIGHTS)["network.supports"]
    assert not torch.equal(bleeding, other)
    manifest = open_bundle(tmp_path / "mine").manifest
    assert (manifest.architecture["kinds"], manifest.figures[0].split) == (["bleeding", "no_finding"], "val")
