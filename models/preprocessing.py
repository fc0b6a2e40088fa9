"""From a picture to a network's input. Training, evaluation and serving all pass through here."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from models.manifest import Preprocessing

Picture = NDArray[np.float32]
"""Rows x columns, or rows x columns x RGB, as a person would see them, from 0 (black) to 1 (white)."""
Pixels = NDArray[np.uint8]
"""Rows x columns x RGB."""

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


def resize(picture: Picture, side: int) -> Picture:
    """Stretch to a square, as the publishers of the training images did."""
    if picture.ndim == 3:
        return np.stack([resize(channel, side) for channel in np.moveaxis(picture, 2, 0)], axis=2)
    return np.asarray(Image.fromarray(picture).resize((side, side), Image.Resampling.BICUBIC))


def from_pixels(pixels: Pixels, side: int) -> Picture:
    return np.stack([resize(channel / np.float32(255), side) for channel in np.moveaxis(pixels, 2, 0)], axis=2)


def prepare(picture: Picture, how: Preprocessing) -> NDArray[np.float32]:
    """Channels x side x side. Audit records name the method, so a change to its output needs a new name."""
    squares = [resize(channel, how.side) for channel in np.moveaxis(np.atleast_3d(picture), 2, 0)]
    if how.method == "square-bicubic-imagenet":
        return np.asarray((np.stack(squares) - _IMAGENET_MEAN) / _IMAGENET_SPREAD)
    return np.stack([(square - square.mean()) / np.maximum(square.std(), np.float32(1e-6)) for square in squares])
