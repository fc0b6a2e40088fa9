"""Random changes that another laboratory could really bring: orientation, stain, sharpness and compression."""

import numpy as np

from models.data.augmentation import recoded, turned
from models.inference.pictures.preprocessing import Picture


def augment(picture: Picture, side: int, rng: np.random.Generator) -> Picture:
    """A randomly changed copy of a field, as a square of `side` pixels."""
    field = turned(picture, side, 0.4, rng)
    # Stains add up in optical density, so another stain or light is close to a linear map of it.
    mixing = (np.eye(3) + rng.normal(0, 0.12, (3, 3))) * np.exp(rng.uniform(-0.7, 0.4))
    density = -np.log(field.clip(0.02, 1)) @ mixing.astype(np.float32)
    return recoded(np.exp(-density).clip(0, 1), rng)
