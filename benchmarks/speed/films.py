"""NIH's test films, enlarged to what a detector gives."""

from functools import cache

import numpy as np

from models.data.images import load_image
from models.preprocessing import resize
from tests.support.data import examples
from tests.support.films import film, saved


@cache
def _pixels(number, side):
    test = examples("chest", "chestxray14-384.zip", "test")
    return (resize(load_image(test[number * 7 % len(test)].file, False), side).clip(0, 1) * 4095).astype(np.uint16)


def new_films(folder, count, side=2048):
    """Each in a study of its own."""
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    window = {"WindowCenter": 2048, "WindowWidth": 4096, "RescaleSlope": 1, "RescaleIntercept": 0}
    return [saved(film(_pixels(number % 60, side), **window), folder) for number in range(count)]
