"""The peak memory of `wetread read` on a slide of 50,000 x 50,000 pixels.

python -m benchmarks.large_slide

The slide is the hard case. It is sparse, so its header has an item for each of its 38,416 JPEG frames, and it has only
the finest level. A tenth of it is one field of EBHI-Seg, repeated.
"""

from itertools import product
from pathlib import Path

from benchmarks.peak_memory import read_written
from benchmarks.speed.large import distinct

SIDE, TILE, MICRONS = 50_000, 256, 0.26


def write_slide(path: Path) -> None:
    """Write the slide. Its frames all differ in their bytes, so that no cache can spare their decoding."""
    import imagecodecs
    import numpy as np
    from PIL import Image
    from pydicom import uid

    from tests.support.data import fields
    from tests.support.slides import instance, same_slide

    field = np.asarray(Image.fromarray(fields("adenocarcinoma")[0]).resize((4 * TILE, 4 * TILE)))
    tiles = field.reshape(4, TILE, 4, TILE, 3).swapaxes(1, 2).reshape(16, TILE, TILE, 3)
    *tissue, glass = (bytes(imagecodecs.jpeg8_encode(tile, level=85)) for tile in [*tiles, np.full_like(tiles[0], 240)])
    places = list(product(range(0, SIDE, TILE), repeat=2))
    frames = []
    for number, (top, left) in enumerate(places):
        frame = tissue[top // TILE % 4 * 4 + left // TILE % 4] if top < SIDE / 10 else glass
        frames.append(distinct(frame, number))
    slide = instance(frames, (SIDE, SIDE), MICRONS, (TILE, TILE), uid.JPEGBaseline8Bit, places, **same_slide())
    slide.save_as(path, enforce_file_format=True)


if __name__ == "__main__":
    image = read_written(write_slide)
    print(image["reason"] or image["slide"])
