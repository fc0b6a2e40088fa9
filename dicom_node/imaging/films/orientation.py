"""Putting a frontal film upright by its Patient Orientation (PS3.3 C.7.6.1.1.1), and finding the way back."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicom_node.dataset.header import Header
from dicom_node.imaging.greyscale import numbers

Rectangle = tuple[float, float, float, float]
"""Left, top, right and bottom."""

_SPACINGS = ("ImagerPixelSpacing", "PixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
_MOST_OBLONG = 8


@dataclass(frozen=True)
class Turn:
    """What brings the head to the top and the patient's left to the right, in this order."""

    transposed: bool = False
    left_right: bool = False
    top_bottom: bool = False

    @classmethod
    def of(cls, header: Header) -> "Turn":
        """No turn, unless the header gives one direction across the patient and one along."""
        directions = "".join(value[0].upper() for value in header.values("PatientOrientation"))
        if len(directions) != 2 or not (set(directions) & set("LR") and set(directions) & set("HF")):
            return cls()
        return cls(directions[0] in "HF", "R" in directions, "H" in directions)

    def apply(self, picture: NDArray[np.float32]) -> NDArray[np.float32]:
        turned = picture.T if self.transposed else picture
        return np.ascontiguousarray(turned[:: -1 if self.top_bottom else 1, :: -1 if self.left_right else 1])

    def undo(self, shares: Rectangle) -> Rectangle:
        """A rectangle of the upright picture as it lies in the stored one, both from 0 to 1."""
        left, top, right, bottom = shares
        if self.left_right:
            left, right = 1 - right, 1 - left
        if self.top_bottom:
            top, bottom = 1 - bottom, 1 - top
        return (top, left, bottom, right) if self.transposed else (left, top, right, bottom)


@dataclass(frozen=True)
class Placement:
    """Where a picture lies in the stored image."""

    rows: slice
    columns: slice
    turn: Turn = Turn()

    def stored(self, shares: Rectangle) -> tuple[int, int, int, int]:
        """A rectangle given in shares of the picture, in pixels of the stored image."""
        left, top, right, bottom = self.turn.undo(shares)
        width, height = self.columns.stop - self.columns.start, self.rows.stop - self.rows.start
        x, y = self.columns.start, self.rows.start
        return x + round(left * width), y + round(top * height), x + round(right * width), y + round(bottom * height)


def pixel_aspect(header: Header) -> float:
    """A pixel's height over its width."""
    for keyword in _SPACINGS:
        match numbers(header, keyword):
            case [height, width] if min(height, width) > 0 and abs(math.log(height / width)) <= math.log(_MOST_OBLONG):
                return height / width
    return 1
