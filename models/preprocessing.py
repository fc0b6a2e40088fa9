"""From a picture to a network's input. Training, evaluation and serving all pass through here."""

from typing import Final

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Picture = NDArray[np.float32]
"""Rows x columns, or rows x columns x RGB, as a person would see them, from 0 (black) to 1 (white)."""

METHOD: Final = "square-bicubic-standardised"
"""Names `prepare` in manifests and audit records. A change to its output needs a new name."""


def resize(picture: Picture, side: int) -> Picture:
    """Stretch to a square, as the publishers of the training images did."""
    if picture.ndim == 3:
        return np.stack([resize(channel, side) for channel in np.moveaxis(picture, 2, 0)], axis=2)
    return np.asarray(Image.fromarray(picture).resize((side, side), Image.Resampling.BICUBIC))


def prepare(picture: Picture, side: int) -> NDArray[np.float32]:
    """Channels x side x side, each standardised, so that no bit depth, linear window or tint moves a score."""
    squares = [resize(channel, side) for channel in np.moveaxis(np.atleast_3d(picture), 2, 0)]
    return np.stack([(square - square.mean()) / np.maximum(square.std(), np.float32(1e-6)) for square in squares])
