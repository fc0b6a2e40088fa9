"""Masks for what is not image: the area outside a display shutter (PS3.3 C.7.6.11, C.7.6.15), and padding (C.7.5.1)."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from dicom_node.dataset.header import Header
from dicom_node.imaging.films.orientation import pixel_aspect
from dicom_node.imaging.greyscale import is_padding, numbers

Mask = NDArray[np.bool_]
Shape = tuple[int, ...]

_LEAST_SHOWN = 0.02
"""A shutter that shows less of the image than this is a placeholder, such as one with every edge at 0."""


def shown_area(stored: NDArray[np.integer], header: Header) -> tuple[Mask | None, list[str]]:
    """Return a mask that is true where a pixel is image, and the names of what hides the rest.

    The mask is None if nothing is hidden.
    """
    masks = {}
    for shape in map(str.upper, header.values("ShutterShape")):
        with suppress(ValueError, KeyError, AttributeError):  # A shutter that lacks its numbers hides nothing.
            masks[f"{shape.lower()} shutter"] = _SHUTTERS[shape](stored.shape, header)
    if header.values("PixelPaddingValue"):
        masks["padding"] = _inside_padding(is_padding(stored, header))
    used = {name: mask for name, mask in masks.items() if _LEAST_SHOWN <= np.count_nonzero(mask) / mask.size < 1}
    shown = np.asarray(np.logical_and.reduce(list(used.values())))
    if used and shown.any():
        return shown, list(used)
    return None, []


def _inside_padding(padding: Mask) -> Mask:
    """Return the mask of the image inside its padding.

    Real padding reaches the edge. A pixel within the anatomy has the padding value only by chance.
    """
    return _between_ends(~padding) & _between_ends(~padding.T).T


def _between_ends(image: Mask) -> Mask:
    """Fill each row from its first pixel of image to its last."""
    columns = np.arange(image.shape[1])
    first, last = image.argmax(axis=1), columns[-1] - image[:, ::-1].argmax(axis=1)
    return np.asarray((columns >= first[:, None]) & (columns <= last[:, None]) & image.any(axis=1, keepdims=True))


def _places(shape: Shape) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    """Return the numbers of the rows and of the columns, counted from 1 as in a shutter's elements."""
    return np.arange(1, shape[0] + 1)[:, None], np.arange(1, shape[1] + 1)


def _rectangle(shape: Shape, header: Header) -> Mask:
    edges = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
    (left,), (right,), (top,), (bottom,) = (numbers(header, f"Shutter{edge}Edge") for edge in edges)
    rows, columns = _places(shape)
    return ((rows >= top) & (rows <= bottom)) & ((columns >= left) & (columns <= right))


def _circle(shape: Shape, header: Header) -> Mask:
    """Return the mask of a circular shutter, whose radius is in pixels along a row."""
    (row, column), (radius,) = numbers(header, "CenterOfCircularShutter"), numbers(header, "RadiusOfCircularShutter")
    rows, columns = _places(shape)
    return np.asarray((columns - column) ** 2 <= radius**2 - ((rows - row) * pixel_aspect(header)) ** 2)


def _polygon(shape: Shape, header: Header) -> Mask:
    vertices = np.reshape(numbers(header, "VerticesOfThePolygonalShutter"), (-1, 2))
    if len(vertices) < 3:
        raise ValueError("a polygon needs three vertices")
    mask = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(mask).polygon([(column - 1, row - 1) for row, column in vertices.tolist()], fill=1)
    return np.asarray(mask)


def _bitmap(shape: Shape, header: Header) -> Mask:
    hidden = header.dataset.overlay_array(header.dataset.ShutterOverlayGroup)
    if hidden.shape != shape:
        raise ValueError("a bitmap shutter is as large as its image")
    return np.asarray(hidden == 0)


_SHUTTERS: dict[str, Callable[[Shape, Header], Mask]] = {
    "RECTANGULAR": _rectangle,
    "CIRCULAR": _circle,
    "POLYGONAL": _polygon,
    "BITMAP": _bitmap,
}
