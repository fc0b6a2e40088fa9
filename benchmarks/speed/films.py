"""NIH's test films, enlarged to what a detector gives."""

from functools import cache

import numpy as np

from models.data.images import load_image
from models.inference.pictures.preprocessing import resize
from tests.support.data import examples
from tests.support.films import encoded, film


@cache
def _pixels(number, side):
    test = examples("chest", "chestxray14-384.zip", "test")
    return (resize(load_image(test[number * 7 % len(test)].file, False), side).clip(0, 1) * 4095).astype(np.uint16)


def new_films(folder, count, side=2048, **tags):
    """Write films with new UIDs and return their paths. Each is a study of its own, unless the tags say otherwise."""
    folder.mkdir(exist_ok=True)
    window = {"WindowCenter": 2048, "WindowWidth": 4096, "RescaleSlope": 1, "RescaleIntercept": 0}
    paths = [folder / f"{number:04}.dcm" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(encoded(film(_pixels(number % 60, side), **window, **tags)))
    return paths
