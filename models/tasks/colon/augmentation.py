"""Random changes that another laboratory could really bring: scale, orientation, stain and sharpness."""

import numpy as np

from models.data.augmentation import cropped, turned
from models.inference.pictures.preprocessing import Picture
from models.inference.pictures.scale import NARROWEST


def augment(picture: Picture, side: int, rng: np.random.Generator) -> Picture:
    share = rng.uniform(0.75, 1) if rng.random() < 0.6 else NARROWEST ** rng.random()
    field = turned(cropped(picture, share, rng), side, 0.5, rng)
    # Stains add up in optical density, so another stain or light is close to a linear map of it.
    mixing = (np.eye(3) + rng.normal(0, 0.12, (3, 3))) * np.exp(rng.uniform(-0.7, 0.4))
    density = -np.log(field.clip(0.02, 1)) @ mixing.astype(np.float32)
    return np.asarray(np.exp(-density).clip(0, 1))
