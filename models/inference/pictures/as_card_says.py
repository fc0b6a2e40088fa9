"""The preprocessing of an imported network, as the `[input]` table of its card describes it.

No border is cut off, since the network was not trained that way. A replay needs this to stay as it is.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from models.bundle.manifest import NetworkInput
from models.inference.pictures.borders import Crop

Values = NDArray[np.float32]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
"""The shares of red, green and blue in grey (ITU-R BT.601), as Pillow and OpenCV have them."""
_HEAT_CELLS = 32


def crop_of(picture: Values, card: NetworkInput) -> Crop:
    """Return the part of the picture that the network is shown."""
    shape = (picture.shape[0], picture.shape[1])
    return _largest_middle(shape, _size(card)) if card.fit == "crop" else _largest_middle(shape, shape)


def prepare(picture: Values, card: NetworkInput) -> Values:
    """Fit and normalise a picture, and return it as channels x height x width."""
    picture = np.atleast_3d(picture)
    if picture.shape[2] == 1:  # A grey DICOM image is decoded to this range. A PNG file must give the same scores.
        picture = (picture - picture.min()) / (np.ptp(picture) or np.float32(1))
    elif card.channels == 1:
        picture = (picture @ _LUMA)[..., None]
    rows, columns = _content(picture, card)
    shown = np.moveaxis(picture[crop_of(picture, card)], 2, 0)
    fitted = np.zeros((card.channels, *_size(card)), np.float32)
    size = fitted[0, rows, columns].shape
    if card.resize == "gaussian":
        fitted[:, rows, columns] = _blurred_and_sampled(shown, size, outside=card.mean[0])
    else:
        fitted[:, rows, columns] = _resized(shown, size, card.resize, card.antialias).clip(0, 1)
    if card.transpose:
        fitted = fitted.swapaxes(1, 2)
    ordered = fitted[::-1] if card.order == "bgr" else fitted
    mean, std = (np.array(values, np.float32)[:, None, None] for values in (card.mean, card.std))
    return np.ascontiguousarray((ordered - mean) / std)


def over_picture(heat: Values, picture: Values, card: NetworkInput) -> Values:
    """Convert a heat map of the network's whole input to one of the part of the picture that it was shown."""
    heat = heat.T if card.transpose else heat
    if card.fit != "pad":
        return heat
    unpadded = _resized(heat[None], _size(card))[:, *_content(picture, card)]
    return np.asarray(_resized(unpadded, (_HEAT_CELLS, _HEAT_CELLS))[0])


def _size(card: NetworkInput) -> tuple[int, int]:
    """The height and width of the network's input, before any transposition."""
    height, width = card.size
    return (width, height) if card.transpose else (height, width)


def _content(picture: Values, card: NetworkInput) -> Crop:
    """The part of the network's input that the picture fills."""
    return _largest_middle(_size(card), picture.shape if card.fit == "pad" else _size(card))


def _largest_middle(outer: tuple[int, int], proportions: tuple[int, ...]) -> Crop:
    """The largest rectangle of these proportions that fits in the middle of `outer`."""
    scale = min(outer[0] / proportions[0], outer[1] / proportions[1])
    height, width = (max(round(length * scale), 1) for length in proportions[:2])
    top, left = outer[0] // 2 - height // 2, outer[1] // 2 - width // 2
    return slice(top, top + height), slice(left, left + width)


def _resized(channels: Values, size: tuple[int, ...], mode: str = "bilinear", antialias: bool = True) -> Values:
    batch = torch.from_numpy(np.require(channels, np.float32, ["C", "W"]))[None]
    return functional.interpolate(batch, size, mode=mode, antialias=antialias and mode != "area")[0].numpy()


def _blurred_and_sampled(channels: Values, size: tuple[int, ...], outside: float) -> Values:
    """Resize as scikit-image does for torchxrayvision: a Gaussian blur, then linear interpolation.

    `outside` is the value that lies around the picture. Serving has neither scikit-image nor SciPy.
    """
    down, across = (_blurring_weights(old, new) for old, new in zip(channels.shape[1:], size, strict=True))
    return np.asarray(down @ torch.from_numpy(channels - np.float32(outside)) @ across.T + outside)


def _blurring_weights(old: int, new: int) -> torch.Tensor:
    """New x old: the share of each old pixel of a line in each new one."""
    scale = old / new
    centres = (torch.arange(new, dtype=torch.float64) + 0.5) * scale - 0.5
    linear = (1 - (centres[:, None] - torch.arange(old)).abs()).clamp(min=0).float()
    sigma = max((scale - 1) / 2, 1e-3)
    reach = int(4 * sigma + 0.5)
    kernel = (-0.5 * (torch.arange(-reach, reach + 1) / sigma) ** 2).softmax(0)
    return functional.conv1d(linear[:, None], kernel[None, None], padding=reach)[:, 0]
