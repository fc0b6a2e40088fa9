"""Random changes that another capsule could really bring: its window, scale, orientation, light and sharpness."""

import numpy as np

from models.data.augmentation import cropped, relit, turned
from models.inference.pictures.preprocessing import Picture


def augment(picture: Picture, side: int, rng: np.random.Generator) -> Picture:
    frame = relit(turned(cropped(picture, min(rng.uniform(0.7, 1.15), 1), rng), side, 0.4, rng), 0.03, rng)
    if rng.random() < 0.2:
        frame *= rng.uniform(0.25, 1)
    if rng.random() < 0.5:  # The shape of the window tells the device, and the device can tell the class.
        down, across = np.abs(np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])
        frame[np.hypot(down, across) > rng.uniform(0.9, 1.1) if rng.random() < 0.5 else down + across > 1.6] = 0
    return frame
