"""Random changes that another capsule could really bring: window, scale, orientation, light and compression."""

import numpy as np
from numpy.typing import NDArray

from models.data.augmentation import cropped, recoded, relit, turned
from models.inference.pictures.preprocessing import Picture


def augment(picture: Picture, side: int, rng: np.random.Generator) -> Picture:
    """A randomly changed copy of a frame, as a square of `side` pixels."""
    square = turned(cropped(picture, min(rng.uniform(0.7, 1.15), 1), rng), side, 0.4, rng)
    frame = relit(square, 0.04, rng)
    if rng.random() < 0.2:
        frame *= rng.uniform(0.25, 1)
    if rng.random() < 0.5:  # The shape of the window tells the device, and the device can tell the class.
        frame[_outside_a_window(side, rng)] = 0
    return recoded(frame, rng)


def _outside_a_window(side: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """The pixels outside a round window, or one with cut corners."""
    down, across = np.abs(np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])
    if rng.random() < 0.5:
        return np.asarray(np.hypot(down, across) > rng.uniform(0.9, 1.1))
    return np.asarray(down + across > 1.6)
