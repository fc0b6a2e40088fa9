"""`wetread train --backbone`."""

import json

import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from typer.testing import CliRunner

from models.bundle import backbones
from models.errors import ModelError
from models.nn.vit import DINOV2, Sizes, Transformer, frozen
from models.training.importing.vit_backbones import backbone_name
from tests.support.films import chest
from worker.cli import app
from worker.errors import InvalidRequestError

SECOND = "vit_small_patch16_224.augreg_in21k_ft_in1k"


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setattr("worker.logs.configure", lambda *_: None)

    def train(task, *options):
        arguments = ["train", task, str(tmp_path / "films"), "--out", str(tmp_path / "mine"), *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return train


def test_a_bundle_is_trained_from_a_second_backbone_and_served_with_it(tmp_path, train, readers):
    for index in range(12):
        pixels = (chest(0.9 + index / 80) >> 4).astype("uint8")
        pixels[150:250, 80:180] |= 255 * (index % 2)
        folder = tmp_path / "films" / ("train", "train", "val")[index // 4] / ("no_finding", "mass")[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    options = ["network=one_vit", "side=128", "detail_patch=32", "epochs=1", "coarse_epochs=0", "graph_epochs=0"]
    assert train("chest", "--backbone", SECOND, *(f"--set={one}" for one in options)).exit_code == 0
    classifier = readers(str(tmp_path / "mine"))
    assert classifier.manifest.backbone == backbones.describe(SECOND)
    assert len(classifier.read(chest().astype("float32") / 4095).scores) == 14


@pytest.mark.parametrize("arguments", [["capsule"], ["chest-report"], ["skin", "--preset=resnet"]])
def test_a_model_with_no_vit_refuses_the_option(train, arguments):
    with pytest.raises(InvalidRequestError, match="--backbone replaces a classifier's ViT"):
        train(*arguments, "--backbone", SECOND)


def test_one_network_gives_the_same_features_whichever_library_saved_it():
    name = backbone_name("facebook/dinov2-small")
    assert name == "vit_small_patch14_dinov2@facebook/dinov2-small"
    images = torch.randn(1, 1, 56, 56, generator=torch.Generator().manual_seed(0))
    ours, theirs = (frozen(one, backbones.download(one), 1, 56, 14).forward_features(images) for one in (DINOV2, name))
    torch.testing.assert_close(ours, theirs)


def repository(folder, config, change=dict, **built):
    model = timm.create_model("test_vit", num_classes=0, **built).eval()
    save_file(change(model.state_dict()), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return model


def test_a_shallow_grey_backbone_in_a_folder_keeps_all_its_weights(tmp_path):
    built = {"in_chans": 1, "init_values": 0.5}
    model = repository(tmp_path, {"architecture": "test_vit", "model_args": built}, **built)
    name = backbone_name(str(tmp_path))
    sizes = Sizes(patch=16, adapted_blocks=12, rank=2, checked_block=8)
    branch, images = Transformer(name, backbones.download(name), 1, 160, sizes, 1).eval(), torch.rand(1, 1, 160, 160)
    torch.testing.assert_close(branch.vit.forward_features(images), model.forward_features(images), atol=1e-4, rtol=0)
    assert branch.outputs(images).shape == (1, 1)


@pytest.mark.parametrize(
    ("config", "change", "said"),
    [
        ({"architecture": "resnet18"}, dict, "takes a plain ViT"),
        ({"architecture": "test_vit", "model_args": {"num_heads": 4}}, dict, "changes the num_heads"),
        ({"architecture": "test_vit"}, lambda tensors: tensors | {"norm.bias": torch.ones(3)}, "cannot be loaded as"),
        ({"architecture": "test_vit"}, lambda tensors: dict(list(tensors.items())[:-1]), "only one of them has"),
        ({"model_type": "swin"}, dict, "is a swin model"),
        ({"model_type": "vit", "hidden_size": 100}, dict, "usual sizes"),
    ],
)
def test_a_backbone_that_cannot_be_loaded_whole_is_refused(tmp_path, config, change, said):
    repository(tmp_path, config, change)
    with pytest.raises(ModelError, match=said):
        backbone_name(str(tmp_path))
