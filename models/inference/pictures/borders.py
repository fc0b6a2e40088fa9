"""Finding the empty borders of a grey picture, so that they can be cut off.

A film is stretched to the network's square input. A border would shrink the anatomy and change every score.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

Lines = NDArray[np.float32]
"""Rows of a picture, or its columns as rows."""
Crop = tuple[slice, slice]
"""A rectangular part of a picture, as a slice of rows and a slice of columns."""

_LINES_AT_ONCE = 8
_SEGMENTS = 32
"""A line is divided into this many parts and judged by their means, which noise and compression hardly change."""
_TOLERANCE = 0.03
"""The parts of an empty line differ by less than this share of the picture's range."""
_DARK = 0.1
"""A line is dark if its darkest part lies in this lowest share of the picture's range."""
_LETTERED_SEGMENTS = 3
"""This many parts of a dark line may hold a side marker or other lettering."""
_LEAST_KEPT = 0.25
"""The least share of each side that is kept. Anything smaller is a mark on an empty film, not a film in a border."""


def inside_borders(picture: Lines) -> Crop:
    """Return the rows and columns that are left when the empty ones are cut from each edge.

    Lines of exactly one shade are cut first, so a film gives the same pixels with and without such a border. Then
    nearly empty lines are cut.
    """
    whole = (slice(0, picture.shape[0]), slice(0, picture.shape[1]))
    exact = _trim(picture, whole, _constant)
    inner = picture[exact]
    if min(inner.shape) < 2 * _SEGMENTS:
        return whole
    step = min(inner.shape) // (2 * _SEGMENTS)
    black, white = np.percentile(inner[::step, ::step], [1, 99])
    crop = _trim(picture, exact, partial(_nearly_empty, black=black, span=white - black))
    kept = np.divide(picture[crop].shape, inner.shape)
    return crop if np.all(kept >= _LEAST_KEPT) else exact


def _trim(picture: Lines, crop: Crop, empty: Callable[[Lines], NDArray[np.bool_]]) -> Crop:
    """Cut empty lines from all four edges until none is left. One border can hide another of a different shade."""
    rows, columns = crop
    while True:
        before = (rows, columns)
        rows = _trim_ends(picture[:, columns], rows, empty)
        columns = _trim_ends(picture[rows].T, columns, empty)
        if (rows, columns) == before:
            return before


def _trim_ends(lines: Lines, kept: slice, empty: Callable[[Lines], NDArray[np.bool_]]) -> slice:
    start = kept.start + _count_leading(lines[kept], empty)
    return slice(start, kept.stop - _count_leading(lines[start : kept.stop][::-1], empty))


def _count_leading(lines: Lines, empty: Callable[[Lines], NDArray[np.bool_]]) -> int:
    """Count the empty lines at the start."""
    if lines.shape[1] < _SEGMENTS:
        return 0
    for start in range(0, len(lines), _LINES_AT_ONCE):
        found = empty(lines[start : start + _LINES_AT_ONCE])
        if not found.all():
            return start + int(found.argmin())
    return len(lines)


def _constant(lines: Lines) -> NDArray[np.bool_]:
    return np.asarray(np.ptp(lines, axis=1) == 0)


def _nearly_empty(lines: Lines, black: float, span: float) -> NDArray[np.bool_]:
    """Return for each line whether it has almost one shade.

    A dark line may hold some lettering. A bright line must be even all along, because a few dark parts in it could be
    the tips of the lungs.
    """
    edges = np.linspace(0, lines.shape[1], _SEGMENTS + 1).astype(int)
    means = np.sort(np.add.reduceat(lines, edges[:-1], axis=1) / np.diff(edges), axis=1)
    dark = means[:, 0] < black + _DARK * span
    brightest = np.where(dark, means[:, -1 - _LETTERED_SEGMENTS], means[:, -1])
    return np.asarray(brightest - means[:, 0] < _TOLERANCE * span)
