"""Speed does not change the answer: narrow precisions, batches, threads and CUDA."""

import threading

import numpy as np
import pytest
import torch

from models.bundle import backbones
from models.data.images import load_image
from models.inference import threads
from models.inference.pictures.preprocessing import from_pixels
from models.inference.runtime.loading import load
from models.inference.runtime.networks import choose_device
from models.nn import precision
from tests.support.data import SOURCES, examples, fields
from tests.support.films import film
from worker.processes.workers.assembly import make_runner
from worker.routing.defaults import DEFAULT_ROUTES

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def pictures(model, count):
    split = examples(model, f"{SOURCES[model]}.zip", "val")
    return [load_image(one.file, model != "chest") for one in split[:: len(split) // count]]


def assert_alike(predictions, reference, tolerance):
    np.testing.assert_allclose([one.scores for one in predictions], [one.scores for one in reference], atol=tolerance)
    assert [bool(one.refusal) for one in predictions] == [bool(one.refusal) for one in reference]


@pytest.mark.parametrize("model", SOURCES)
def test_bfloat16_stays_near_float32_and_leaves_it_as_it_was(readers, monkeypatch, model):
    exact, some = readers(model), pictures(model, 3)
    before = exact.read_batch(some)
    monkeypatch.setattr(precision, "native", lambda *_: True)
    narrow = exact.at("auto")
    assert (narrow.precision, exact.precision) == ("bfloat16", "float32")
    assert_alike(predictions := narrow.read_batch(some), before, 0.02)
    assert predictions != before == exact.read_batch(some)


def test_a_processor_without_the_precision_falls_back(reader, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert [reader.at(wanted).precision for wanted in ("auto", "bfloat16", "float16")] == ["float32"] * 3


def test_a_score_that_rounding_could_move_too_far_is_computed_in_float32(readers, monkeypatch):
    monkeypatch.setattr(precision, "native", lambda *_: True)
    exact, some = readers("skin"), pictures("skin", 8)
    pairs = zip(exact.read_batch(some), exact.at("auto").read_batch(some), strict=True)
    middling = [(one.scores[0], other.scores[0]) for one, other in pairs if 0.25 < one.scores[0] < 0.75]
    assert middling
    np.testing.assert_allclose(*zip(*middling, strict=True), atol=1.1e-4)


def test_a_batch_that_runs_out_of_memory_is_halved(readers, monkeypatch):
    capsule, some = readers("capsule"), pictures("capsule", 6)
    expected, network, sizes = capsule.read_batch(some), capsule.predictor._networks["float32"], []

    def cramped(batch):
        sizes.append(len(batch))
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return network(batch)

    monkeypatch.setitem(capsule.predictor._networks, "float32", cramped)
    assert_alike(capsule.read_batch(some), expected, 2e-4)
    assert sizes[0] == len(some) > 2 * sizes[-1]


def test_threads_keep_the_order_and_never_run_far_ahead():
    taken, used = [], set()

    def step(number):
        used.add(threading.current_thread())
        return sum(threads.in_order(abs, [number]))

    for expected, got in enumerate(threads.in_order(step, (taken.append(n) or n for n in range(50)))):
        assert got == expected >= len(taken) - 2 * threads.COUNT - 1
    assert threading.current_thread() not in used


def test_tiles_come_back_in_their_turn(readers):
    colon, tiles = readers("colon"), fields("normal")[:2] * 9
    keys, _, predictions = zip(*colon.read_each(enumerate(tiles)), strict=True)
    assert keys == tuple(range(18))
    side = colon.manifest.preprocessing.side
    assert_alike(predictions, [colon.read(from_pixels(tile, side)) for tile in tiles[:2]] * 9, 2e-4)


@needs_cuda
@pytest.mark.parametrize("model", SOURCES)
@pytest.mark.parametrize(("wanted", "tolerance"), [("float32", 0.002), ("auto", 0.02), ("float16", 0.02)])
def test_cuda_gives_the_scores_and_heat_maps_of_the_processor(readers, model, wanted, tolerance):
    on_cpu, some = readers(model).at("float32"), pictures(model, 16)
    on_gpu = load(on_cpu.bundle, backbones.verified(on_cpu.manifest.backbone), choose_device("auto")).at(wanted)
    assert on_gpu.device_name != "cpu"
    assert_alike(on_gpu.read_batch(some), on_cpu.read_batch(some), tolerance)
    on_cpu.heat_maps = on_gpu.heat_maps = True
    np.testing.assert_allclose(on_gpu.read(some[0], [0]).heat[0], on_cpu.read(some[0], [0]).heat[0], atol=0.2)


@needs_cuda
def test_a_study_is_read_drafted_and_replayed_on_cuda(make_site):
    site = make_site(routes=DEFAULT_ROUTES, worker={"device": "cuda"})
    site.runner = make_runner(site.settings, ["chest", "chest-report"])
    site.process(film())
    assert [event["device"] for event in site.events("result")] == [torch.cuda.get_device_name()] * 2
    assert {row["prediction"] for row in site.replay()} <= {"identical", "within_tolerance"}
