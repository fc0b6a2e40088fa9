"""The batcher, the padded batches of a GPU, and the budget of pixels. All of it runs on the processor here."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models.bundle import backbones
from models.errors import ModelError
from models.inference.runtime import runnable
from models.inference.runtime.engines.eager import TorchEngine
from models.inference.runtime.loading import load
from models.inference.threads.batcher import Batcher, BatchWork
from models.inference.threads.budget import PixelBudget
from tests.support.predictions import assert_alike, pictures
from tests.support.servers import wait_for

FOR_EVER = 3600
CPU = torch.device("cpu")


class Halving(BatchWork):
    """Fails on a batch that holds an odd number."""

    def __init__(self, size, batches=None):
        self.size, self.batches = size, [] if batches is None else batches

    def run(self, items):
        self.batches.append(list(items))
        if any(item % 2 for item in items):
            raise ValueError("odd")
        return [item // 2 for item in items]


@pytest.fixture(scope="module")
def hasty():
    return Batcher(2, 0.001)


def test_the_items_of_several_threads_share_a_batch():
    batcher, work = Batcher(1, FOR_EVER), Halving(4)
    with ThreadPoolExecutor(8) as studies:
        halves = list(studies.map(lambda item: batcher.run(work, [item]), range(0, 16, 2)))
    assert halves == [[half] for half in range(8)]
    assert list(map(len, work.batches)) == [4, 4]


def test_a_lone_item_does_not_wait_for_a_full_batch(hasty):
    assert (hasty.run(work := Halving(16), [6]), hasty.run(work, []), work.batches) == ([3], [], [[6]])


def test_after_an_error_each_item_runs_alone_and_only_the_bad_one_fails():
    batcher, work = Batcher(1, FOR_EVER), Halving(3)
    with ThreadPoolExecutor(3) as studies:
        good, bad, other = (studies.submit(batcher.run, work, [item]) for item in (2, 3, 4))
    assert (good.result(), str(bad.exception()), other.result()) == ([1], "odd", [2])
    assert list(map(len, work.batches)) == [3, 1, 1, 1]


def test_a_film_does_not_wait_for_a_whole_slide():
    batcher, order, go = Batcher(1, 0), [], threading.Event()
    tiles, films = Halving(2, order), Halving(1, order)
    halve = tiles.run
    tiles.run = lambda items: go.wait() and halve(items)
    with ThreadPoolExecutor(2) as studies:
        studies.submit(batcher.run, tiles, [0] * 40)
        wait_for(lambda: len(batcher._queues.get(tiles, ())) == 38)
        studies.submit(batcher.run, films, [100])
        wait_for(lambda: films in batcher._queues)
        go.set()
    assert order.index([100]) == 2


@given(st.lists(st.lists(st.integers(0, 30), max_size=6), max_size=8), st.integers(1, 5))
def test_each_caller_gets_its_own_outcomes(hasty, studies, size):
    work = Halving(size)
    with ThreadPoolExecutor(8) as pool:
        runs = [pool.submit(hasty.run, work, items) for items in studies]
    for items, run in zip(studies, runs, strict=True):
        if any(item % 2 for item in items):
            assert isinstance(run.exception(), ValueError)
        else:
            assert run.result() == [item // 2 for item in items]
    assert all(len(batch) <= size for batch in work.batches)


def test_every_batch_is_padded_to_one_shape():
    shapes = []
    engine = TorchEngine(lambda batch: shapes.append(batch.shape) or batch.sum((2, 3)), (4, 1, 2, 2), CPU)
    images = [np.full((1, 2, 2), number, np.float32) for number in (1, 2, 3)]
    assert [engine.run(images[:1]), engine.run(images)] == [[[4]], [[4], [8], [12]]]
    assert shapes == [(4, 1, 2, 2)] * 2


def test_a_device_that_is_out_of_memory_is_no_fault_of_the_study():
    def cramped(_):
        raise torch.OutOfMemoryError

    with pytest.raises(ModelError, match="out of memory"):
        TorchEngine(cramped, (1, 1, 1, 1), CPU).run([np.zeros((1, 1, 1), np.float32)])


def test_in_padded_batches_no_score_or_heat_map_depends_on_its_neighbours(readers, monkeypatch):
    """The path of a GPU, with the processor in its place."""
    served, some = readers("capsule"), pictures("capsule", 9)
    monkeypatch.setattr(runnable, "batch_size", lambda *_: 4)
    monkeypatch.setattr(runnable.Runnable, "_compiled", runnable.Runnable._in_torch)
    batched = load(served.bundle, backbones.verified(served.manifest.backbone), CPU)
    assert (batched.predictor.runtime, batched.predictor.batch_shapes) == ("torch", {"float32": (4, 3, 128, 128)})
    batched.heat_maps = True
    alone = [batched.read(picture, [0]) for picture in some]
    assert_alike(alone, served.read_batch(some), 2e-4)
    assert batched.read_batch(some) == alone == batched.read_batch(some[::-1])[::-1]
    inputs = batched.predictor._predict(some[:4])[1]
    together = batched.predictor._heat_maps().run([(image, [0]) for image in inputs])
    for heat, prediction in zip(together, alone, strict=False):
        np.testing.assert_allclose(heat[0], prediction.heat[0], atol=1e-5)


def test_on_a_processor_no_frame_depends_on_its_neighbours(readers):
    batched, some = readers("capsule").at("auto"), pictures("capsule", 9)
    assert batched.predictor.batch_shapes[batched.precision][0] == (1 if batched.precision == "float32" else 4)
    alone = [batched.read(picture) for picture in some]
    assert batched.read_batch(some) == alone == batched.read_batch(some[::-1])[::-1]
    assert len({one.scores for one in alone}) > 1


@given(st.lists(st.integers(0, 150), max_size=20))
def test_threads_never_hold_more_than_the_budget_and_all_get_their_turn(sizes):
    budget, held, lock = PixelBudget(100), [], threading.Lock()

    def hold(size):
        with budget.holding(size):
            with lock:
                held.append(size)
                within = sum(held) <= 100 or sum(held) == max(held)
            threading.Event().wait(0.0005)
            with lock:
                held.remove(size)
        return within

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(hold, sizes))
