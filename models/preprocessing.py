"""From a picture to a network's input. Training, evaluation and serving all pass through here."""

from typing import Final

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Picture = NDArray[np.float32]
"""Rows x columns as a person would see them, from 0 (black) to 1 (white)."""

METHOD: Final = "square-bicubic-standardised"
"""Names `prepare` in manifests and audit records. A change to its output needs a new name."""


def resize(picture: Picture, side: int) -> Picture:
    """Stretch to a square, as the publishers of the training films did."""
    return np.asarray(Image.fromarray(picture).resize((side, side), Image.Resampling.BICUBIC))


def prepare(picture: Picture, side: int) -> Picture:
    """Resize, then standardise, so that neither bit depth nor a linear window moves a score."""
    square = resize(picture, side)
    return np.asarray((square - square.mean()) / np.maximum(square.std(), np.float32(1e-6)))
