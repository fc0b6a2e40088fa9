"""A card that would give wrong scores is refused, with a message that says how."""

import numpy as np
import onnx
import pytest
import timm
import torch
from onnx import helper, numpy_helper
from PIL import Image
from safetensors.torch import save_file

from models.errors import ModelError
from tests.support.own_models import import_from, tiny_onnx, write_card
from worker.errors import InvalidRequestError

THREE = dict.fromkeys("abc", 0.5)
TIMM = {"weights": "net.safetensors", "timm": "test_resnet"}


def refusal(card):
    with pytest.raises((ModelError, InvalidRequestError)) as raised:
        import_from(card)
    assert [path.name for path in card.parent.iterdir() if path.is_dir()] == []
    assert "\n" not in str(raised.value)
    return str(raised.value)


def changed(change, **how):
    model = tiny_onnx(**how)
    change(model.graph)
    return model


def second_input(graph):
    graph.input.append(helper.make_tensor_value_info("age", onnx.TensorProto.FLOAT, [1]))


def second_output(graph):
    graph.node.append(helper.make_node("Sigmoid", ["logits"], ["chances"]))
    graph.output.append(onnx.ValueInfoProto(name="chances"))


def only_features(graph):
    graph.output[0].CopyFrom(onnx.ValueInfoProto(name="features"))


def batches_of_eight(graph):
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = 8


def with_noise(graph):
    graph.node[-1].CopyFrom(helper.make_node("RandomNormalLike", ["logits"], ["out"]))


def unknown_operator(graph):
    graph.node[-1].op_type = "Foresee"


@pytest.mark.parametrize(
    ("card", "said"),
    [
        ({"name": "TB screen"}, "name: a name is up to 24"),
        ({"name": "chest-report"}, "only a classifier can be imported"),
        ({"title": " "}, "title: it is empty"),
        ({"like": "lungs"}, "like: there is no model 'lungs'"),
        ({"like": "chest-report"}, "no suitability check of its own"),
        ({"name": "chest", "like": "skin"}, "would decline every image"),
        ({"activation": None}, "activation is missing"),
        ({"activation": None, "activaton": "none"}, "unknown key activaton"),
        ({"input": {"like": "chest"}}, "input.like: it belongs above the first table"),
        ({"weights": "net.pt"}, "is a pickle"),
        ({"weights": "other.onnx"}, "there is no file"),
        ({"weights": "net.safetensors"}, "holds no architecture"),
        (TIMM | {"activation": "none"}, "a timm network gives logits"),
        ({"input": {"mean": [127.5], "std": [64]}}, "divide mean and std by 255"),
        ({"input": {"std": [0]}}, "input.std.1: Input should be greater than 0"),
        ({"input": {"mean": [0.4, 0.5, 0.6]}}, "mean has 3 values, and channels is 1"),
        ({"input": {"size": [1, 64, 64]}}, "[height, width]"),
        ({"input": {"field_microns": 100}}, "for a model that reads slides"),
        ({"labels": {"tb": 40}}, "labels.1.threshold: a threshold is a score"),
        ({"labels": {"tb": 0}}, "labels.1.threshold: a threshold is a score"),
        ({"labels": {"tb": {"code": "A15.0"}}}, "SNOMED CT code is 6 to 18 digits"),
        ({"labels": {"tb": {"meaning": "Normal or TB"}}}, "never says 'Normal'"),
        ({"labels": {"Lung opacity": 0.5, "lung_opacity": 0.5}}, "two labels have the name lung_opacity"),
        ({"labels": {"normal": 0.5}}, "no label is a finding"),
        ({"name": "colon", "labels": THREE}, "a model that reads slides has one finding"),
        ({"activation": "softmax"}, "softmax of one output is always 1"),
        ({"network": tiny_onnx(3)}, "gives 3 outputs, and the card has 1 labels"),
        ({"network": tiny_onnx(channels=3)}, "any x 3 x 64 x 64, and the card has channels = 1"),
        ({"network": tiny_onnx(size=(48, 64)), "input": {"size": [64, 48]}}, "any x 1 x 48 x 64"),
        ({"network": tiny_onnx(ending="Sigmoid")}, "ends in Sigmoid already"),
        ({"network": tiny_onnx(3, ending="Softmax"), "labels": THREE, "activation": "softmax"}, "in Softmax already"),
        ({"network": tiny_onnx(3, ending="LogSoftmax"), "labels": THREE}, "ends in LogSoftmax"),
        ({"bias": 5, "activation": "none"}, "scores run from 0 to 1"),
        ({"bias": np.nan}, "not finite"),
        ({"network": changed(second_input)}, "2 inputs (picture, age)"),
        ({"network": changed(second_output)}, "could be out or chances"),
        ({"network": changed(second_output), "output": "chances"}, "ends in Sigmoid already"),
        ({"output": "scores"}, "no output 'scores'; it has out"),
        ({"network": changed(only_features)}, "is it a classifier?"),
        ({"network": changed(batches_of_eight)}, "batches of exactly 8"),
        ({"network": changed(with_noise)}, "other outputs each time"),
        ({"network": changed(unknown_operator)}, "cannot load the network"),
    ],
)
def test_a_card_that_does_not_fit_is_refused(tmp_path, card, said):
    assert said in refusal(write_card(tmp_path, **card))


@pytest.mark.parametrize(("content", "said"), [(b"", "holds no ONNX network"), (b"\x80\x04}.", "is not an ONNX file")])
def test_a_file_that_is_not_onnx_is_refused(tmp_path, content, said):
    card = write_card(tmp_path)
    (tmp_path / "net.onnx").write_bytes(content)
    assert said in refusal(card)


def test_external_data_goes_into_the_bundle_and_must_be_there(tmp_path, readers):
    card = write_card(tmp_path / "apart")
    onnx.save(tiny_onnx(), card.with_name("net.onnx"), save_as_external_data=True, location="w.data", size_threshold=0)
    bundle = import_from(card).rename(tmp_path / "moved")
    card.with_name("w.data").write_bytes(b"cut short")
    assert "keeps its weights in another file" in refusal(card)
    card.with_name("w.data").unlink()
    assert "keeps its weights in another file" in refusal(card)
    whole = import_from(write_card(tmp_path / "whole"))
    assert readers(str(bundle)).manifest.known_answer == readers(str(whole)).manifest.known_answer


def timm_card(folder, change=dict, built=(), architecture="test_resnet", **card):
    torch.manual_seed(0)
    model = timm.create_model(architecture, **{"num_classes": 1, "in_chans": 1} | dict(built))
    path = write_card(folder, **TIMM | {"timm": architecture} | card)
    save_file(change(model.state_dict()), folder / "net.safetensors")
    return path


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ({"built": {"num_classes": 14}}, "gives 14 outputs, and the card has 1 labels"),
        ({"built": {"in_chans": 3}}, "takes 3 channels, and the card has channels = 1"),
        ({"built": {"num_classes": 0}}, "it lacks 2 tensors, such as fc.bias"),
        ({"change": lambda tensors: tensors | {"extra.w": torch.ones(1)}}, "no place for 1 tensors, such as extra.w"),
        ({"timm": "test_vit"}, "does not hold the weights of test_vit"),
        ({"timm": "hf-hub:someone/model"}, "has no architecture"),
        ({"architecture": "test_vit"}, "was it trained at another size than [64, 64]?"),
    ],
)
def test_weights_that_do_not_all_fit_the_architecture_are_refused(tmp_path, how, said):
    assert said in refusal(timm_card(tmp_path, **how))


def test_a_pickle_under_another_name_is_not_opened(tmp_path):
    card = timm_card(tmp_path)
    torch.save({"fc.bias": torch.ones(1)}, tmp_path / "net.safetensors")
    assert "is not a safetensors file" in refusal(card)


def test_weights_saved_from_a_wrapper_are_the_same_network(tmp_path, readers):
    def wrapped(tensors):
        return {f"model.module.{name}": tensor for name, tensor in tensors.items() if "num_batches" not in name}

    plain, other = (readers(str(import_from(timm_card(tmp_path / one.__name__, one)))) for one in (dict, wrapped))
    assert plain.manifest.known_answer == other.manifest.known_answer


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ({}, None),
        ({"labels": dict.fromkeys("bac", 0.5)}, "the labels are not in the order of the outputs"),
        ({"input": {"order": "bgr"}}, 'it would fit with order = "rgb"'),
        ({"input": {"fit": "pad"}}, 'it would fit with fit = "crop"'),
        ({"activation": "softmax"}, 'it would fit with activation = "sigmoid"'),
        ({"input": {"mean": [0], "std": [1]}}, "check mean, std"),
    ],
)
def test_an_example_finds_the_mistakes_that_the_network_cannot_show(tmp_path, mistake, said):
    network = tiny_onnx(3, channels=3)
    pixels = np.random.default_rng(0).integers(0, (250, 120, 40), (64, 128, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "one.png")
    kernels, rows, _ = (torch.tensor(numpy_helper.to_array(one)) for one in network.graph.initializer)
    given = (torch.tensor(pixels[:, 32:96]).permute(2, 0, 1) / 255 - 0.5) / 0.25
    scores = (torch.conv2d(given, kernels, stride=8).relu().mean((1, 2)) @ rows).sigmoid().tolist()
    examples = [{"image": "one.png", "scores": dict(zip("abc", scores, strict=True))}]
    keys = {"labels": THREE} | mistake | {"input": {"channels": 3, "fit": "crop"} | mistake.get("input", {})}
    card = write_card(tmp_path, network=network, examples=examples, **keys)
    assert said in refusal(card) if said else import_from(card)
