"""Random changes that another clinic could really bring: scale, orientation, colour, sharpness and compression."""

import numpy as np

from models.data.augmentation import cropped, recoded, relit, turned
from models.inference.pictures.preprocessing import Picture


def augment(picture: Picture, side: int, rng: np.random.Generator) -> Picture:
    """A randomly changed copy of a dermoscopic image, as a square of `side` pixels."""
    square = turned(cropped(picture, rng.uniform(0.6, 1), rng), side, 0.5, rng)
    return recoded(relit(square, 0.08, rng), rng)
