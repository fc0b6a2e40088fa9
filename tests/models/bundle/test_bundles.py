import json
import shutil
import zipfile
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file, save_file

from dicom_node.imaging.pixels import decode
from models.bundle import backbones
from models.bundle.digests import file_sha256
from models.bundle.folders import MANIFEST, SHIPPED, WEIGHTS, find_bundle, open_bundle, shipped_bundles
from models.errors import ModelError
from models.evaluation.classifiers import Evaluation
from models.inference.classifier import Classifier
from models.inference.pictures.preprocessing import resize
from models.inference.runtime.devices import choose_device
from tests.support.data import SOURCES, as_first_released, examples, through_dicom
from tests.support.films import LEG, RG1, chest
from tests.support.needs import shared_data

CHEST = (chest() / 4095).astype(np.float32)
CLASSIFIERS = [bundle.manifest.name for bundle in shipped_bundles() if bundle.manifest.task != "chest-report"]


@pytest.fixture
def copy(tmp_path, reader):
    return shutil.copytree(reader.bundle.folder, tmp_path / "bundle")


def load(folder, device="cpu"):
    bundle = open_bundle(folder)
    return Classifier(bundle, backbones.verified(bundle.manifest.backbone), choose_device(device))


def test_the_shipped_bundles_are_small():
    for task, megabytes in {"chest": 8, "chest-report": 10, "colon": 5, "capsule": 6, "skin": 6}.items():
        assert 0 < sum(path.stat().st_size for path in SHIPPED.glob(f"{task}.*/*")) < megabytes * 1e6


@pytest.mark.parametrize("name", ["chest", "skin", "colon", "capsule"])
def test_the_default_bundles_are_as_good_through_dicom_as_they_state(readers, name):
    """On lossy copies of the test split, and on only a part where all of it would take minutes."""
    reader = readers(name).at("auto")
    manifest, stated = reader.manifest, reader.manifest.figures[0]
    test = examples(manifest.task, f"{SOURCES[name]}.zip", "test")[:: 1 if name == "capsule" else 5]
    measured = Evaluation(
        test, [reader.read(through_dicom(one, manifest.preprocessing.colour)) for one in test]
    ).figures(manifest.labels)
    assert stated.mean_auc.value >= {"chest": 0.815, "colon": 0.98, "capsule": 0.98, "skin": 0.85}[name]
    assert measured.mean_auc.value == pytest.approx(stated.mean_auc.value, abs=0.015 if name == "capsule" else 0.08)
    assert measured.declined <= 0.04 * measured.images


@pytest.mark.parametrize(
    ("model", "message"), [("knee", "no model 'knee'"), ("chest.x", "no bundle 'chest.x'"), ("./x", "not a bundle")]
)
def test_unknown_names(model, message):
    with pytest.raises(ModelError, match=message):
        find_bundle(model)


@pytest.mark.parametrize(
    ("task", "reads"), [("chest", "images"), ("colon", "tiles"), ("capsule", "frames"), ("skin", "images")]
)
def test_a_manifest_of_the_first_release_reads_as_it_did_then(tmp_path, task, reads):
    manifest = open_bundle(as_first_released(task, tmp_path / "old")).manifest
    assert (manifest.reads, manifest.study_rule) == (reads, None)


@pytest.mark.parametrize("change", [{"reads": "tiles"}, {"study_rule": {"method": "connected-area", "extent": 3}}])
def test_a_manifest_that_contradicts_itself_is_refused(copy, change):
    (copy / MANIFEST).write_text(json.dumps(json.loads((copy / MANIFEST).read_text()) | change))
    with pytest.raises(ModelError, match="reads tiles"):
        open_bundle(copy)


def test_changed_weights_are_refused(copy):
    (copy / WEIGHTS).write_bytes((copy / WEIGHTS).read_bytes()[:-2] + b"!!")
    with pytest.raises(ModelError, match="not the file that its manifest names"):
        open_bundle(copy)


def test_another_backbone_is_refused(reader):
    with pytest.raises(ModelError, match="that the bundle was trained on"):
        backbones.verified(reader.bundle.manifest.backbone, RG1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("network.head.weight"), "do not fit"),
        (lambda tensors: tensors["network.detail.vit.blocks.11.mlp.fc2.up"].zero_(), "known answer"),
    ],
)
def test_untrained_weights_are_never_served(copy, change, message):
    tensors = load_file(copy / WEIGHTS)
    change(tensors)
    save_file(tensors, copy / "new")
    (copy / "new").replace(copy / WEIGHTS)
    manifest = json.loads((copy / MANIFEST).read_text()) | {"weights_sha256": file_sha256(copy / WEIGHTS)}
    (copy / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match=message):
        load(copy)


def test_brightness_contrast_and_depth_do_not_move_a_score(reader):
    scores = reader.read(CHEST).scores
    assert reader.read(CHEST * 0.5 + 0.2).scores == pytest.approx(scores, abs=2e-4)
    assert reader.read(np.round(CHEST * 255) / 255).scores == pytest.approx(scores, abs=0.02)


UNSUITABLE = {
    "leg": lambda: decode(BytesIO(LEG.read_bytes())).picture,
    "inverted": lambda: 1 - CHEST,
    "upside down": lambda: CHEST[::-1],
    "on its side": lambda: np.rot90(CHEST),
    "half": lambda: CHEST[:, :230],
    "middle": lambda: CHEST[120:360, 110:350],
    "thumbnail": lambda: resize(CHEST, 100),
    "blank": lambda: np.full((500, 500), 0.5, np.float32),
    "noise": lambda: np.random.default_rng(0).random((500, 500), np.float32),
}


@pytest.mark.parametrize("kind", UNSUITABLE)
def test_unsuitable_pictures_are_refused(reader, kind):
    assert reader.read(np.ascontiguousarray(UNSUITABLE[kind]())).refusal


OTHER_SPECIALTIES = {
    "chest": ("isic2016.zip", "capsule.zip", "ebhi-seg.zip"),
    "colon": ("isic2016.zip", "capsule.zip", "chestxray14-384.zip"),
    "capsule": ("isic2016.zip", "ebhi-seg.zip", "chestxray14-384.zip"),
    "skin": ("capsule.zip", "ebhi-seg.zip", "chestxray14-384.zip"),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_other_specialties_blanks_and_noise_are_refused(readers, name):
    reader = readers(name)
    manifest = reader.bundle.manifest
    mode = "RGB" if manifest.preprocessing.colour else "L"
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (300, 300, 3), np.uint8))
    images = [noise, Image.new("RGB", (300, 300), "pink")]
    for source in OTHER_SPECIALTIES[manifest.task]:
        with zipfile.ZipFile(shared_data(source)) as archive:
            names = sorted(name for name in archive.namelist() if name.endswith(".webp"))
            images += [Image.open(BytesIO(archive.read(name))) for name in names[:: len(names) // 8]]
    predictions = reader.read_batch([np.asarray(image.convert(mode)) / np.float32(255) for image in images])
    assert [index for index, prediction in enumerate(predictions) if not prediction.refusal] == []


def test_films_of_another_hospital_are_read_if_frontal_and_refused_if_lateral(reader):
    with zipfile.ZipFile(shared_data("iu-xray.zip")) as archive:
        names = [name for name in archive.namelist() if name.endswith(".png")]
        pictures = {name: np.asarray(Image.open(archive.open(name)).convert("F")) / 255 for name in names}
    read = {name for name, picture in pictures.items() if reader.read(picture).refusal is None}
    assert (len(names), read) == (6, {name for name in names if name.endswith("-1001.png")})
    assert len(read) == 3


def test_a_missing_device_is_named():
    with pytest.raises(ModelError, match="no device cuda:99"):
        choose_device("cuda:99")
