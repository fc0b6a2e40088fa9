"""Preprocessing: turning a picture into a network's input. Training, evaluation and serving all use it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from models.bundle.manifest import Preprocessing
from models.inference.pictures import as_card_says
from models.inference.pictures.borders import Crop, inside_borders

Picture = NDArray[np.float32]
"""An image as a viewer shows it, from 0 (black) to 1 (white): rows x columns, or rows x columns x RGB."""
Pixels = NDArray[np.uint8]
"""A colour image in bytes: rows x columns x RGB."""

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


def resize(picture: Picture, side: int) -> Picture:
    """Stretch a picture to a square, as the publishers of the training images did."""
    channels = torch.from_numpy(np.require(np.atleast_3d(picture), np.float32, ["C", "W"])).permute(2, 0, 1)
    square = functional.interpolate(channels[None], (side, side), mode="bicubic", antialias=True)[0].permute(1, 2, 0)
    return square.reshape(side, side, *picture.shape[2:]).numpy()


def from_pixels(pixels: Pixels, side: int) -> Picture:
    """Convert bytes to a square picture."""
    return resize(np.divide(pixels, 255, dtype=np.float32), side)


def crop_of(picture: Picture, how: Preprocessing) -> Crop:
    """Return the part of the picture that the network is shown: all, its middle, or what is inside its borders."""
    if how.card:
        return as_card_says.crop_of(picture, how.card)
    if how.restores:
        return inside_borders(picture)
    return slice(0, picture.shape[0]), slice(0, picture.shape[1])


def prepare(picture: Picture, how: Preprocessing, crop: Crop | None = None) -> NDArray[np.float32]:
    """Crop, resize and normalise a picture, and return it as channels x height x width.

    Audit records name the method, and a replay must give the same input. So any change to a method's output needs a new
    method name.
    """
    if how.card:
        return as_card_says.prepare(picture, how.card)
    picture = picture[crop or crop_of(picture, how)]
    sized = picture if picture.shape[:2] == (how.side, how.side) else resize(picture, how.side)
    squares = np.ascontiguousarray(np.moveaxis(np.atleast_3d(sized), 2, 0), np.float32)
    if how.method == "square-bicubic-imagenet":
        return np.asarray((squares - _IMAGENET_MEAN) / _IMAGENET_SPREAD)
    return np.stack([(square - square.mean()) / np.maximum(square.std(), np.float32(1e-6)) for square in squares])
