"""Speed does not change the answer: narrow precisions, runtimes and threads."""

import threading

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from models.bundle.folders import shipped_bundles
from models.inference import threads
from models.inference.pictures.preprocessing import from_pixels, prepare
from models.inference.predictors.trained import Outputs
from models.inference.runtime.engines.eager import TorchEngine
from models.nn import precision
from tests.support.data import SOURCES, fields
from tests.support.predictions import assert_alike, pictures


@pytest.mark.parametrize("model", SOURCES)
def test_bfloat16_stays_near_float32_and_leaves_it_as_it_was(readers, monkeypatch, model):
    exact, some = readers(model), pictures(model, 8)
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


@pytest.mark.parametrize("model", SOURCES)
def test_no_error_that_is_allowed_for_moves_a_served_score_past_the_tolerance(readers, model):
    predictor = readers(model).predictor
    error, labels = predictor.manifest.logit_error, len(predictor.manifest.labels)
    logits = np.arange(-8, 8, 0.01)
    kept = [one for one in logits if not predictor._in_doubt(Outputs(np.full(labels, one), np.zeros(())))]
    assert np.abs(expit(np.add.outer([-error, error], kept)) - expit(kept)).max() <= 0.02


def test_screening_spares_only_the_scores_that_cannot_be_flagged(readers):
    predictor = readers("capsule").predictor
    threshold = logit(predictor.manifest.labels[0].threshold)
    low, near, flagged = (Outputs(np.array([threshold + shift]), np.zeros(())) for shift in (-1, -0.3, 0.6))
    assert [predictor._in_doubt(one) for one in (low, near, flagged)] == [True, True, True]
    assert [predictor._in_doubt(one, screening=True) for one in (low, near, flagged)] == [False, True, True]


def test_a_flag_does_not_depend_on_the_precision(reader, altered, readers, monkeypatch):
    """A finding gets a threshold between its two scores, so that the narrow score alone is on the wrong side."""
    monkeypatch.setattr(precision, "native", lambda *_: True)
    names = [label.name for label in reader.manifest.labels]
    blind = readers(altered(mass=1.0)).at("auto")
    pairs = ((one, reader.read(one).scores, blind.read(one).scores) for one in pictures("chest", 4))
    picture, exact, narrow = next(pair for pair in pairs if pair[1] != pair[2])
    column = int(np.abs(np.subtract(exact, narrow)).argmax())
    tipped = readers(altered(**{names[column]: max(exact[column], narrow[column]), "hernia": 1.0}))
    assert tipped.at("auto").read(picture).scores == exact


@pytest.mark.parametrize("bundle", shipped_bundles(), ids=lambda bundle: bundle.manifest.name)
def test_openvino_gives_every_output_of_torch(readers, bundle):
    """The known answer covers only the logits, and only one picture."""
    model = readers(bundle.manifest.name)
    runnable, how = getattr(model, "predictor", model), bundle.manifest.preprocessing
    images = [prepare(picture, how) for picture in pictures(bundle.manifest.task.partition("-")[0], 2)[:2]]
    network = runnable._torch_network().get_submodule(runnable.part)
    plain = TorchEngine(network, (2, *images[0].shape), torch.device("cpu")).run(images)
    assert runnable.runtime == "openvino"
    for ours, theirs in zip(runnable._infer(images, "float32"), plain, strict=True):
        for part, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(part, expected, rtol=1e-3, atol=1e-3)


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
