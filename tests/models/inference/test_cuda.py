"""A GPU gives what the processor gives. These tests need no data set, no network and no OpenVINO."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from models.bundle import backbones
from models.bundle.folders import WEIGHTS
from models.inference.pictures.preprocessing import prepare, resize
from models.inference.runtime.devices import choose_device, device_name
from models.inference.runtime.engines.eager import TorchEngine
from models.inference.runtime.loading import load
from models.inference.runtime.networks import inference_network
from models.inference.saliency import HeatMaps
from tests.support.data import SOURCES
from tests.support.films import film
from tests.support.seeded import drawn_pictures, shipped_or_seeded
from tests.support.site import Site
from worker.processes.workers.assembly import make_runner
from worker.settings import Settings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
GPU, CPU = choose_device("auto"), torch.device("cpu")


@pytest.fixture(scope="module")
def bundle_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    return lambda model: shipped_or_seeded(model, folder)


@pytest.fixture(scope="module", params=SOURCES)
def both(request, bundle_of):
    """A classifier on the GPU, its network in plain torch on the processor, and more pictures than fill a batch."""
    bundle = bundle_of(request.param)
    backbone, how = backbones.verified(bundle.manifest.backbone), bundle.manifest.preprocessing
    plain = inference_network(bundle.manifest, bundle.folder / WEIGHTS, backbone)
    return load(bundle, backbone, GPU), plain, drawn_pictures(20, 1024, how.colour)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.002), ("bfloat16", 0.02), ("float16", 0.02)])
def test_it_gives_the_scores_of_the_processor(both, precision, tolerance):
    classifier, plain, pictures = both
    inputs = [prepare(picture, classifier.manifest.preprocessing) for picture in pictures[::4]]
    logits = [parts[0] for parts in TorchEngine(plain, (len(inputs), *inputs[0].shape), CPU).run(inputs)]
    scores = [one.scores for one in classifier.at(precision).read_batch(pictures[::4])]
    np.testing.assert_allclose(scores, torch.tensor(np.array(logits)).sigmoid(), atol=tolerance)
    assert len(set(scores)) > 1


def test_no_score_depends_on_its_neighbours(both):
    classifier, pictures = both[0].at("auto"), both[2]
    alone = [classifier.read(picture) for picture in pictures]
    with ThreadPoolExecutor(len(pictures)) as studies:
        assert list(studies.map(classifier.read, pictures)) == alone == classifier.read_batch(pictures[::-1])[::-1]


def test_it_gives_the_heat_maps_of_the_processor(both):
    classifier, plain, (picture, *_) = both
    mapping = classifier.at("float32")
    mapping.heat_maps = True
    image = prepare(picture, classifier.manifest.preprocessing)
    if (prediction := mapping.read(picture, [0])).attention is None:
        expected = HeatMaps(plain, (1, *image.shape), CPU).run([(image, [0])])[0][0]
    else:
        attention = TorchEngine(plain, (1, *image.shape), CPU).run([image])[0][3][0]
        expected = attention / attention.max()
    np.testing.assert_allclose(prediction.heat[0], expected, atol=0.05)


@pytest.mark.parametrize("shape", [(2048, 2500), (1500, 1000, 3), (128 * 32, 900), (128 * 60, 900)])
def test_it_resizes_as_the_processor_does(shape):
    picture = np.random.default_rng(0).random(shape, np.float32)[1:, ::-1]
    np.testing.assert_allclose(resize(picture, 128, GPU), resize(picture, 128), atol=1e-3)


def test_a_study_is_read_drafted_and_replayed(bundle_of, tmp_path):
    routes = [{"name": model, "model": str(bundle_of(model).folder)} for model in ("chest", "chest-report")]
    site = Site(Settings(data_dir=tmp_path, routes=routes, worker={"device": str(GPU)}), None)
    site.runner = make_runner(site.settings, ["chest", "chest-report"])
    site.process(film())
    results = site.events("result")
    assert [(one["device"], one["runtime"]) for one in results] == [(device_name(GPU), "torch")] * 2
    assert {shape[0] for one in results for shape in one["batch_shapes"].values()} == {16}
    assert [row["prediction"] for row in site.replay()] == ["identical"] * 2
