"""Random changes that another clinic could really bring: scale, orientation, colour, sharpness and noise."""

import numpy as np

from models.data.augmentation import cropped, relit, turned
from models.inference.pictures.preprocessing import Picture


def augment(picture: Picture, side: int, rng: np.random.Generator) -> Picture:
    return relit(turned(cropped(picture, rng.uniform(0.65, 1), rng), side, 0.4, rng), 0.08, rng)
