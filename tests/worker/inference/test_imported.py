"""An imported bundle reads DICOM images through the same pipeline as a shipped one."""

import json
import os
import subprocess
import sys
from io import BytesIO

import numpy as np
import onnx
import pytest
import timm
import torch
from onnx import helper, numpy_helper
from PIL import Image
from pydicom import dcmread
from safetensors.torch import save_file

from dicom_node.results.build import build_objects
from models.bundle.folders import MANIFEST
from models.errors import ModelError
from tests.support.films import chest, film, header_of, saved
from tests.support.own_models import import_from, import_own, spot_finder, tiny_onnx, write_card
from tests.support.reports import text_of
from worker.inference.pipeline import Pipeline
from worker.inference.provenance import provenance_of


def as_text(report):
    return text_of(dcmread(BytesIO(build_objects(report)[0].content)))


@pytest.fixture
def read(readers, tmp_path):
    def read(bundle, *images, drafter=None, disabled=()):
        models = (drafter, str(bundle)) if drafter else (str(bundle), None)
        pipeline = Pipeline.of(readers, *models, "auto", heat_maps=True).without(disabled)
        read.pipeline = pipeline
        read.reading = pipeline.run([(header_of(image), saved(image, tmp_path)) for image in images])
        return read.reading.report

    return read


def test_results_say_what_was_neither_measured_nor_checked(tmp_path, read):
    labels = {"Tuberculosis": {"threshold": 0.4, "code": 56717001}, "Cavity of the upper lobe": None, "normal": 0.5}
    report = read(import_own(tmp_path, labels=labels, bias=5), film())
    found = [(one.label, one.concept.code, one.concept.scheme, one.flagged) for one in report.findings]
    assert found == [
        ("tuberculosis", "56717001", "SCT", True),
        ("cavity_of_the_upper_lobe", "CAVITY_OF_THE_UPPER_LOBE", "99WETREAD", None),
    ]
    text = as_text(report)
    assert "not measured here" in text
    assert "suitability was not checked" in text
    assert "normal" not in text.lower()
    assert len(build_objects(report)) >= 3
    assert read.pipeline.classifier.precision == "float32"


def test_like_borrows_the_header_guards_and_the_suitability_check(tmp_path, read):
    guarded, bare = import_own(tmp_path / "guarded", like="chest"), import_own(tmp_path / "bare")
    report = read(guarded, film())
    assert "suitability was not checked" not in as_text(report)
    assert report.findings[0].score == pytest.approx(read(bare, film()).findings[0].score, abs=1e-3)
    unsuitable = {"view is LL": film(ViewPosition="LL"), "does not look like": film(chest()[::-1].copy())}
    for said, image in unsuitable.items():
        assert said in read(guarded, image).reason
        assert read(bare, image).status == "done"
    assert read(bare, film(np.zeros((300, 300), np.uint16))).reason == "it is blank"


def test_three_channels_take_grey_and_colour_and_may_come_last(tmp_path, read):
    first, last = tiny_onnx(channels=3), tiny_onnx(channels=3)
    last.graph.node.insert(0, helper.make_node("Transpose", ["last"], ["picture"], perm=[0, 3, 1, 2]))
    last.graph.input[0].CopyFrom(helper.make_tensor_value_info("last", onnx.TensorProto.FLOAT, [1, 64, 64, 3]))
    bundles = [import_own(tmp_path / str(id(one)), network=one, input={"channels": 3}) for one in (first, last)]
    colour = film((chest()[..., None] // (17, 30, 60)).astype(np.uint8), 8, "RGB")
    (grey_score, colour_score), of_last = (
        [read(one, image).findings[0].score for image in (film(), colour)] for one in bundles
    )
    assert of_last == pytest.approx([grey_score, colour_score], abs=2e-4)
    assert abs(grey_score - colour_score) > 0.01


def spotted():
    """Twice as wide as high, with a bright spot that is a quarter of the way down and 65% of the way across."""
    pixels = np.zeros((200, 400), np.uint16)
    pixels[30:70, 240:280] = 4095
    return film(pixels)


def hottest(report):
    ((heat,),) = (image.maps for image in report.images)
    weights = np.where(heat.values > 0.5, heat.values, 0)
    return [
        float((weights * (index + 0.5)).sum() / weights.sum() / length)
        for index, length in zip(np.indices(weights.shape), weights.shape, strict=True)
    ]


@pytest.mark.parametrize(
    ("fit", "ending", "across"), [("stretch", None, 0.65), ("pad", "Sigmoid", 0.65), ("crop", None, 0.8)]
)
def test_the_heat_map_of_an_onnx_network_lies_over_what_it_saw(tmp_path, read, fit, ending, across):
    keys = {"activation": "none" if ending else "sigmoid", "input": {"fit": fit, "mean": [0], "std": [1]}}
    report = read(import_own(tmp_path, network=spot_finder(ending=ending), **keys), spotted())
    assert hottest(report) == pytest.approx([0.25, across], abs=0.06)


def test_layers_after_the_average_may_use_tensors_from_before_it(tmp_path, read):
    """As in torch's export of ConvNeXt, which gathers the averages by computed positions."""
    network, ones = spot_finder(), numpy_helper.from_array(np.ones((1, 4, 1, 1), np.float32))
    network.graph.node.insert(0, helper.make_node("Constant", [], ["ones"], value=ones))
    network.graph.node.insert(4, helper.make_node("Mul", ["average", "ones"], ["scaled"]))
    network.graph.node[5].input[0] = "scaled"
    report = read(import_own(tmp_path, network=network, input={"mean": [0], "std": [1]}), spotted())
    assert hottest(report) == pytest.approx([0.25, 0.65], abs=0.06)


def test_a_transposed_picture_gets_its_heat_map_turned_back(tmp_path, read):
    given = {"size": [64, 32], "transpose": True, "fit": "pad", "mean": [0], "std": [1]}
    report = read(import_own(tmp_path, network=spot_finder(size=(64, 32)), input=given), spotted())
    assert hottest(report) == pytest.approx([0.25, 0.65], abs=0.06)


def test_a_network_that_turns_the_picture_itself_gets_no_heat_map(tmp_path, read):
    network = spot_finder()
    network.graph.node.insert(0, helper.make_node("Transpose", ["picture"], ["turned"], perm=[0, 1, 3, 2]))
    network.graph.node[1].input[0] = "turned"
    report = read(import_own(tmp_path, network=network, labels={"tb": 0.0001}), spotted())
    assert [heat.values for heat in report.images[0].maps] == [None]


def test_a_network_with_no_feature_map_is_read_without_a_heat_map(tmp_path, read):
    network = tiny_onnx(bias=5)
    network.graph.node[2].op_type = "GlobalMaxPool"
    report = read(import_own(tmp_path, network=network, labels={"tb": 0.01}), film())
    assert [heat.values for heat in report.images[0].maps] == [None]
    assert build_objects(report)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_timm_model_gives_its_own_scores_and_a_heat_map(tmp_path, read, name):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=3, **{"img_size": (96, 128)} if "vit" in name else {}).eval()
    model.get_classifier().weight.data.normal_(0, 0.3)
    save_file(model.state_dict(), tmp_path / "net.safetensors")
    given = {"size": [96, 128], "channels": 3, "mean": [0.4, 0.5, 0.6], "std": [0.2]}
    labels = {"no finding": None, "one": 0.0001, "two": None}
    card = write_card(tmp_path, weights="net.safetensors", timm=name, activation="softmax", labels=labels, input=given)
    report = read(import_from(card), film())
    resized = Image.fromarray(chest() / np.float32(4095)).resize((128, 96), Image.Resampling.BILINEAR)
    batch = (torch.tensor(np.array(resized)) - torch.tensor(given["mean"])[None, :, None, None]) / 0.2
    assert [one.score for one in report.findings] == pytest.approx(model(batch).softmax(1)[0, 1:].tolist(), abs=0.001)
    (heat,) = report.images[0].maps
    assert heat.values.max() == 1
    assert heat.values.shape[1] / heat.values.shape[0] == 128 / 96


def test_an_output_that_is_no_score_fails_that_image_alone(tmp_path, read):
    network = spot_finder()
    network.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.full((4, 1), 0.22, np.float32), "rows"))
    bundle = import_own(tmp_path, network=network, activation="none", input={"mean": [0], "std": [1]})
    dark = spotted()
    bright = film(4095 - dark.pixel_array, StudyInstanceUID=dark.StudyInstanceUID)
    report = read(bundle, dark, bright)
    assert [image.status for image in report.images] == ["done", "failed"]
    assert "output is not from 0 to 1" in report.reason


def test_a_bundle_that_does_not_give_its_known_answer_is_not_served(tmp_path, readers):
    bundle = import_own(tmp_path)
    manifest = json.loads((bundle / MANIFEST).read_text())
    manifest["preprocessing"]["card"]["std"] = [0.1]
    (bundle / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match="does not give its known answer"):
        readers(str(bundle))


@pytest.mark.parametrize(
    ("measured", "labels", "said"),
    [
        (False, {"effusion": 0.5}, "thresholds of chest.site were not measured here"),
        (True, {"effusion": 0.5, "tuberculosis": 0.5}, "has no words for: tuberculosis"),
        (True, {"effusion": 0.5}, None),
    ],
)
def test_a_draft_denies_only_what_an_imported_classifier_was_measured_on(
    tmp_path, read, reader, measured, labels, said
):
    bundle = import_own(tmp_path, name="chest", labels=labels, bias=-5)
    if measured:
        manifest = json.loads((bundle / MANIFEST).read_text())
        (bundle / MANIFEST).write_text(
            json.dumps(manifest | reader.manifest.model_dump(mode="json", include={"figures"}))
        )
    report = read(bundle, film(), drafter="chest-report")
    assert build_objects(report)
    if said:
        assert report.draft is None
        assert said in as_text(report)
    else:
        assert not any(word in report.draft.lower() for word in ("pneumothorax", "clear", "heart", "consolidation"))


def test_a_disabled_finding_is_in_no_score_heat_map_or_draft(read, altered):
    bundle = altered(atelectasis=0.0001, effusion=0.0001)
    before = read(bundle, film())
    disabled = ["atelectasis", "pneumothorax", "not_in_this_bundle"]
    after = read(bundle, film(), disabled=disabled)
    assert after.findings == [one for one in before.findings if one.label not in disabled]
    (kept,) = after.images[0].maps
    (earlier,) = (one for one in before.images[0].maps if one.finding.label == "effusion")
    np.testing.assert_array_equal(kept.values, earlier.values)
    assert provenance_of(read.pipeline, read.reading, ["input"]).disabled_findings == disabled[:2]
    draft = read(bundle, film(), drafter="chest-report", disabled=disabled).draft.lower()
    assert "effusion" in draft
    assert not any(word in draft for word in disabled)


def test_onnx_runtime_starts_no_thread_and_keeps_no_telemetry(tmp_path):
    """With telemetry on, it would start threads to upload, and write an identifier into the home folder."""
    onnx.save(tiny_onnx(), tmp_path / "net.onnx")
    (home := tmp_path / "home").mkdir()
    script = """
import os, sys, numpy
from models.inference.predictors.networks.onnx_runtime import OnnxNetwork
assert "onnxruntime" not in sys.modules
before = os.listdir("/proc/self/task")
network = OnnxNetwork(open(sys.argv[1], "rb").read(), "out")
network.outputs(numpy.zeros((1, 64, 64), "f"))
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert os.listdir("/proc/self/task") == before
"""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "net.onnx"], env=variables | {"HOME": str(home)}, check=True
    )
    assert list(home.iterdir()) == []
