"""The manual's recipes, run as they stand, on the real architectures with seeded weights."""

import re

import numpy as np
import pytest
import torch
from PIL import Image

from models.data.layouts.tables import word
from models.training.importing.card import read_card
from tests.support.films import chest, film, header_of, saved
from tests.support.needs import ROOT
from tests.support.own_models import import_from
from worker.inference.pipeline import Pipeline

PAGE = (ROOT / "docs/own-models.md").read_text()


def settled(model, low, high):
    """Seeded weights give every film nearly the same scores, until the batch norms have seen films."""
    films = torch.tensor(np.stack([chest(gamma)[20:468:2, 6:454:2] for gamma in (0.6, 1.6)]) / 4095).float()[:, None]
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
        elif isinstance(layer, torch.nn.Linear):
            layer.weight.data.normal_(0, 0.1)
    with torch.no_grad():
        model.train()(low + (high - low) * torch.cat([films, films.mT]))
    return model.eval()


def seed_torchxrayvision(monkeypatch):
    from torchxrayvision import models

    model = settled(models.DenseNet(), -1024, 1024)
    model.classifier.bias.data -= 3  # Near the library's operating points, where its scaling is steepest.
    torch.save(model, "downloaded.pt")
    monkeypatch.setattr(models, "get_weights", lambda *_: "downloaded.pt")


def seed_monai(_):
    from monai.networks.nets import DenseNet121

    torch.save(settled(DenseNet121(2, 1, 3), 0, 1).state_dict(), "best_metric_model.pth")


def as_png(pixels, name):
    Image.fromarray(pixels).save(name)
    return name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("number", "seed", "findings"), [(0, seed_torchxrayvision, 18), (1, seed_monai, 2)])
def test_scores_through_dicom_are_the_librarys_own(tmp_path, monkeypatch, readers, number, seed, findings):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    seed(monkeypatch)
    as_png((chest() >> 4).astype(np.uint8), "film.png")
    recipe = {}
    exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[number], recipe)
    pipeline = Pipeline.of(readers, str(import_from(tmp_path / "card.toml")), None, "auto", heat_maps=True)
    large = (
        np.asarray(Image.fromarray(chest(1.3).astype(np.float32)).resize((1201, 1400))).clip(0, 4095).astype(np.uint16)
    )
    rows = []
    for pixels, image in ((chest(0.8), film(chest(0.8))), (large, film(4095 - large, photometric="MONOCHROME1"))):
        theirs = {word(name): score for name, score in recipe["scores"](as_png(pixels, "other.png")).items()}
        report = pipeline.run([(header_of(image), saved(image, tmp_path))]).report
        ours = {finding.label: finding.score for finding in report.findings}
        assert len(ours) == findings
        assert ours == pytest.approx({name: theirs[name] for name in ours}, abs=0.001)
        assert {heat.values.shape for heat in report.images[0].maps} == {(7, 7)}
        rows.append(list(ours.values()))
    assert np.ptp(rows, axis=0).max() > 0.01


def test_the_card_that_the_page_shows_is_valid(tmp_path):
    (tmp_path / "card.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    assert read_card(tmp_path / "card.toml").outputs == ("tuberculosis",)
