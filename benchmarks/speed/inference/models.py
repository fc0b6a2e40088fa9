"""Each model as it is served, beside its own network in plain torch: float32, at batch 1, on all cores.

Resizing counts in both. For the drafter, the search for the text counts too.
"""

import time
from functools import partial

import numpy as np
import torch

from benchmarks.speed.turns import compare
from models.bundle import backbones
from models.bundle.folders import WEIGHTS
from models.data.images import load_image
from models.inference import threads
from models.inference.runtime.networks import as_batch, inference_network
from tests.support.data import SOURCES, examples, pixels
from worker.admin.bundles.catalog import load_model
from worker.settings import Settings

FLAGS = {"mass": True, "effusion": False}


def rate(read, items, cores=1):
    """The items a second that `read` gives, with so many torch threads."""
    torch.set_num_threads(cores)
    start = time.monotonic()
    return len(list(read(items))) / (time.monotonic() - start)


def contenders(task):
    """The two ways to run a task."""
    served, source = load_model(Settings(), task).at("auto"), task.partition("-")[0]
    manifest, split = served.bundle.manifest, examples(source, f"{SOURCES[source]}.zip", "val")
    network = inference_network(manifest, served.bundle.folder / WEIGHTS, backbones.verified(manifest.backbone))

    @torch.inference_mode()
    def plain(picture):
        batch = as_batch([picture], manifest.preprocessing)
        return served.draft(network.grids(batch), FLAGS) if task == "chest-report" else network(batch)

    def one(picture):
        return served.draft(served.see(picture, None), FLAGS) if task == "chest-report" else served.read(picture)

    if task in ("colon", "capsule"):
        items = list(map(pixels, split[:: len(split) // 200]))
        slow, fast = (
            partial(map, lambda tile: plain(tile / np.float32(255))),
            lambda tiles: served.read_each(enumerate(tiles), screening=task == "capsule"),
        )
    else:
        items = [load_image(example.file, task == "skin") for example in split[:: len(split) // 40]]
        slow, fast = partial(map, plain), partial(threads.in_order, one, at_once=2 * threads.COUNT)
    for read in (slow, fast):
        rate(read, items[:4])
    return {
        "plain torch": partial(rate, slow, items, threads.CORES),
        f"as served, {served.precision}": partial(rate, fast, items),
    }


def main(_):
    """Print a table for each shipped model."""
    for task in ("chest", "chest-report", "colon", "capsule", "skin"):
        compare(f"{task}, a second", contenders(task))
