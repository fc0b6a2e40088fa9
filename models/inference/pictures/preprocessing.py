"""Preprocessing: turning a picture into a network's input. Training, evaluation and serving all use it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from models.bundle.manifest import Preprocessing
from models.inference.pictures import as_card_says
from models.inference.pictures.borders import Crop, inside_borders

Picture = NDArray[np.float32]
"""An image as a viewer shows it, from 0 (black) to 1 (white): rows x columns, or rows x columns x RGB."""
Pixels = NDArray[np.uint8]
"""A colour image in bytes: rows x columns x RGB."""

_WORTH_A_GPU = 2**19
"""The fewest values in a picture that a GPU resizes. For a tile or a frame, the trip takes longer than the work."""
_GPU_SHRINKS = 32
"""The most that a GPU shrinks a picture by. torch's kernel runs out of shared memory a little past this."""
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


def resize(picture: Picture, side: int, device: torch.device | None = None) -> Picture:
    """Stretch a picture to a square, as the publishers of the training images did. A GPU does that for a large one."""
    channels = np.atleast_3d(picture)
    if device and device.type == "cuda" and picture.size >= _WORTH_A_GPU and max(picture.shape) <= _GPU_SHRINKS * side:
        staged = torch.empty(channels.shape, pin_memory=True)
        np.copyto(staged.numpy(), channels)
        with torch.cuda.stream(torch.cuda.Stream(device)):  # On the network's stream, it would wait for a whole batch.
            square = _stretched(staged.to(device, non_blocking=True), side).cpu()
    else:
        square = _stretched(torch.from_numpy(np.require(channels, np.float32, ["C", "W"])), side)
    return square.reshape(side, side, *picture.shape[2:]).numpy()


def _stretched(picture: Tensor, side: int) -> Tensor:
    batch = picture.permute(2, 0, 1)[None]
    square: Tensor = functional.interpolate(batch, (side, side), mode="bicubic", antialias=True)
    return square[0].permute(1, 2, 0)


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


def prepare(
    picture: Picture, how: Preprocessing, crop: Crop | None = None, device: torch.device | None = None
) -> NDArray[np.float32]:
    """Crop, resize and normalise a picture, and return it as channels x height x width.

    Audit records name the method, and a replay must give the same input. So any change to a method's output needs a new
    method name.
    """
    if how.card:
        return as_card_says.prepare(picture, how.card)
    picture = picture[crop or crop_of(picture, how)]
    sized = picture if picture.shape[:2] == (how.side, how.side) else resize(picture, how.side, device)
    squares = np.ascontiguousarray(np.moveaxis(np.atleast_3d(sized), 2, 0), np.float32)
    if how.method == "square-bicubic-imagenet":
        return np.asarray((squares - _IMAGENET_MEAN) / _IMAGENET_SPREAD)
    return np.stack([(square - square.mean()) / np.maximum(square.std(), np.float32(1e-6)) for square in squares])
