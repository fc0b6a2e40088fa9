"""Each model as it is served, beside itself in float32 at batch 1 on all cores. Resizing counts in both."""

import time
from functools import partial

import torch

from benchmarks.speed.turns import compare
from models.data.images import load_image
from models.inference import threads
from models.inference.pictures.preprocessing import from_pixels
from tests.support.data import SOURCES, examples, pixels
from worker.admin.bundles.catalog import load_model
from worker.settings import Settings

THREADS = torch.get_num_threads()


def rate(read, items, threads=1):
    """The items a second that `read` gives, with so many torch threads."""
    torch.set_num_threads(threads)
    start = time.monotonic()
    return len(list(read(items))) / (time.monotonic() - start)


def one_by_one(model, item):
    """One image's prediction, or its draft."""
    if model.manifest.task != "chest-report":
        return model.read(item)
    return model.draft(model.see(item, None), {"mass": True, "effusion": False})


def contenders(task):
    """The two ways to run a task: plain float32, and as served."""
    eager = load_model(Settings(), task)
    tuned, source = eager.at("auto"), task.partition("-")[0]
    split = examples(source, f"{SOURCES[source]}.zip", "val")
    if task in ("colon", "capsule"):
        items, side = list(map(pixels, split)), eager.manifest.preprocessing.side
        slow, fast = (
            partial(map, lambda tile: eager.read(from_pixels(tile, side))),
            lambda tiles: tuned.read_each(enumerate(tiles)),
        )
    else:
        items = [load_image(one.file, task == "skin") for one in split[:: len(split) // 30]]
        slow, fast = partial(map, partial(one_by_one, eager)), partial(threads.in_order, partial(one_by_one, tuned))
    for read in (slow, fast):
        rate(read, items[:4])
    return {
        "float32 eager": partial(rate, slow, items, THREADS),
        f"as served, {tuned.precision}": partial(rate, fast, items),
    }


def main(_):
    """Print a table for each shipped model."""
    for task in ("chest", "chest-report", "colon", "capsule", "skin"):
        compare(f"{task}, a second", contenders(task))
