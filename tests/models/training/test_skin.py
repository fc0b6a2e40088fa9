import numpy as np
from PIL import Image

from models.bundle import backbones
from models.bundle.folders import open_bundle
from models.inference.classifier import Classifier
from models.inference.runtime.devices import choose_device
from tests.support.commands import wetread
from tests.support.data import examples, pixels


def test_the_papers_preset_trains_on_the_publishers_layout(tmp_path):
    lesions = examples("skin", "isic2016.zip", "train")
    chosen = [one for label in ("melanoma", "no_finding") for one in [x for x in lesions if label in x.labels][:15]]
    (folder := tmp_path / "isic" / "ISBI2016_ISIC_Part3_Training_Data").mkdir(parents=True)
    for lesion in chosen:
        Image.fromarray(pixels(lesion)).save(folder / f"{lesion.group}.jpg")
    rows = [f"{one.group},{'malignant' if 'melanoma' in one.labels else 'benign'}" for one in chosen]
    (tmp_path / "isic" / "ISBI2016_ISIC_Part3_Training_GroundTruth.csv").write_text("\n".join(rows))
    options = ["--preset=paper", "--set=epochs=1", "--set=network=resnet18", "--set=side=64"]
    run = wetread("train", "skin", tmp_path / "isic", "--out", tmp_path / "mine", *options)
    assert run.returncode == 0, run.stderr
    bundle = open_bundle(tmp_path / "mine")
    assert sum(path.stat().st_size for path in bundle.folder.iterdir()) > 2 * 11e6  # All of ResNet-18, in float16.
    reader = Classifier(bundle, backbones.verified(bundle.manifest.backbone), choose_device("cpu"))
    assert reader.read(pixels(chosen[0]) / np.float32(255)).refusal is None
