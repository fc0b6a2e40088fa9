"""YCbCr to RGB (PS3.3 C.7.6.3.1.2), by looking up what pydicom's conversion gives for each colour.

Converting a tile takes pydicom five times as long as decoding it. libjpeg's own conversion is quick, but rounds in
another way, and a stored result must replay on the same pixels.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from pydicom.pixels import convert_color_space

_RGB = np.empty((256, 256, 256, 3), np.uint8)
"""The colour for each Cr, Cb and Y. Of its 48 MiB, only the parts that have been filled take up memory."""


def to_rgb(ycbcr: NDArray[np.integer]) -> NDArray[np.uint8]:
    """Convert rows x columns x YCbCr, of one byte each, to RGB."""
    # Four bytes are read at each pixel, and the fourth is dropped. That gives Y + 256 * Cb + 65536 * Cr.
    fours: NDArray[np.uint32] = np.ndarray(ycbcr.size // 3, "<u4", ycbcr.tobytes() + b"\0", strides=(3,))
    colours = fours & 0xFFFFFF
    for cr in range(int(colours.min()) >> 16, (int(colours.max()) >> 16) + 1):
        _fill(cr)
    return _RGB.reshape(-1, 3).take(colours, axis=0, mode="wrap").reshape(ycbcr.shape)


@cache
def _fill(cr: int) -> None:
    """Fill in the colours that have this Cr, once. Two threads that do so at one time write the same values."""
    cb, y = np.indices((256, 256), np.uint8)
    _RGB[cr] = convert_color_space(np.dstack([y, cb, np.full_like(y, cr)]), "YBR_FULL", "RGB")
