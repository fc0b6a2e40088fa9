"""Turning a frontal film upright by its Patient Orientation (PS3.3 C.7.6.1.1.1), and mapping rectangles back."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicom_node.dataset.header import Header
from dicom_node.imaging.greyscale import numbers

Rectangle = tuple[float, float, float, float]
"""Left, top, right and bottom."""

SPACINGS = ("ImagerPixelSpacing", "PixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
"""The elements that can state the shape of a pixel, in the order in which they are asked."""
_MOST_OBLONG = 8
"""A pixel aspect ratio beyond this is taken to be an error in the header."""


@dataclass(frozen=True)
class Turn:
    """The transpose and flips, in that order, that bring the head to the top and the patient's left to the right."""

    transposed: bool = False
    left_right: bool = False
    top_bottom: bool = False

    @classmethod
    def of(cls, header: Header) -> "Turn":
        """Return a film's turn. It does nothing unless the header gives one direction of L or R and one of H or F."""
        directions = "".join(value[0].upper() for value in header.values("PatientOrientation"))
        if len(directions) != 2 or not (set(directions) & set("LR") and set(directions) & set("HF")):
            return cls()
        return cls(transposed=directions[0] in "HF", left_right="R" in directions, top_bottom="H" in directions)

    def apply(self, picture: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the upright picture."""
        if self.transposed:
            picture = picture.T
        if self.left_right:
            picture = picture[:, ::-1]
        if self.top_bottom:
            picture = picture[::-1]
        return np.ascontiguousarray(picture)

    def undo(self, shares: Rectangle) -> Rectangle:
        """Map a rectangle of the upright picture to the stored one. Both are in shares, from 0 to 1."""
        left, top, right, bottom = shares
        if self.left_right:
            left, right = 1 - right, 1 - left
        if self.top_bottom:
            top, bottom = 1 - bottom, 1 - top
        return (top, left, bottom, right) if self.transposed else (left, top, right, bottom)


@dataclass(frozen=True)
class Placement:
    """How a restored picture lies in the stored image: the part that was cut out, and how it was turned."""

    rows: slice
    columns: slice
    turn: Turn = Turn()

    def stored(self, shares: Rectangle) -> tuple[int, int, int, int]:
        """Convert a rectangle in shares of the picture to pixels of the stored image."""
        left, top, right, bottom = self.turn.undo(shares)
        width, height = self.columns.stop - self.columns.start, self.rows.stop - self.rows.start
        x, y = self.columns.start, self.rows.start
        return x + round(left * width), y + round(top * height), x + round(right * width), y + round(bottom * height)


def pixel_aspect(header: Header) -> float:
    """Return a pixel's height divided by its width, from the first element that states it. The default is 1."""
    for keyword in SPACINGS:
        match numbers(header, keyword):
            case [height, width] if min(height, width) > 0 and abs(math.log(height / width)) <= math.log(_MOST_OBLONG):
                return height / width
    return 1


def is_oblong(aspect: float) -> bool:
    """Whether pixels of this aspect ratio are too far from square to be treated as square."""
    return abs(aspect - 1) >= 0.02
