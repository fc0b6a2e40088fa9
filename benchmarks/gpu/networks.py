"""Each classifier from decoded pixels to scores, as a worker's threads would call it."""

import time
from functools import partial
from itertools import cycle

import numpy as np

from models.bundle import backbones
from models.inference import threads
from models.inference.runtime.loading import load
from tests.support.seeded import drawn_pictures
from worker.cli.common import print_table

SIDES = {"chest": 2048, "skin": 1024, "colon": 224, "capsule": 224}
WARM_SECONDS, SECONDS = 2, 8


def rate(read, items, seconds):
    """The items a second that `read` gives, when it is fed these again and again for so long."""
    start = time.monotonic()

    def fed():
        for item in cycle(items):
            if time.monotonic() > start + seconds:
                return
            yield item

    return sum(1 for _ in read(fed())) / (time.monotonic() - start)


def measured(bundle, device):
    """The rate of one bundle, and its row of the table. Single images get their heat maps."""
    classifier = load(bundle, backbones.verified(bundle.manifest.backbone), device, "auto")
    classifier.heat_maps, side = True, SIDES[bundle.manifest.task]
    items = drawn_pictures(16, side, bundle.manifest.preprocessing.colour)
    if bundle.manifest.reads == "images":

        def read(pictures):
            return threads.in_order(classifier.read, pictures, classifier.at_once)
    else:
        items = [(0, np.uint8(255 * picture)) for picture in items]
        read = partial(classifier.read_each, screening=bundle.manifest.reads == "frames")
    rate(read, items, WARM_SECONDS)
    own, batch = rate(read, items, SECONDS), classifier.predictor.batch_shapes[classifier.precision][0]
    return own, (bundle.manifest.name, f"{side} x {side}", classifier.precision, batch, f"{own:.1f}")


def main(bundles, device):
    """Print the table, and return the films a second."""
    results = {model: measured(bundle, device) for model, bundle in bundles.items()}
    print_table(("bundle", "pixels", "precision", "batch", "images a second"), [row for _, row in results.values()])
    return results["chest"][0]
