"""Choosing a film's tone curve, which gives each stored value its shade.

The header's windows and VOI LUTs (PS3.3 C.11.2) are treated as hints, because some of them ruin a film.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicom_node.dataset.header import Header
from dicom_node.imaging.films.bits import Samples
from dicom_node.imaging.greyscale import Values, look_up, modality_values, windowed, windows

_MOST_LOST = 0.05
"""The largest share of the middle of the film that a hint may flatten. The air around the patient does not count."""
_FLAT = 0.05
"""A curve is flat where its slope is under this share of its mean slope."""
_BROKEN = (AttributeError, IndexError, KeyError, TypeError, ValueError)
"""The errors that an empty or malformed table raises."""


@dataclass(frozen=True)
class Tones:
    """A tone curve, with the name of the window that gave it and notes for the audit record."""

    lowest: int
    shades: NDArray[np.float32]
    """The shade of each stored value from `lowest` on, from 0 to 1, before polarity is applied.

    A value outside the table gets the shade of the nearest end.
    """
    window: str
    notes: list[str]


def choose_tones(shown: Samples, middle: Samples, header: Header) -> Tones:
    """Return the curve of the first hint that keeps the anatomy's detail, or else a linear one over the full range.

    `shown` is every pixel that is image, and `middle` is a sample from the middle of the film.
    """
    extremes = (int(shown.min()), int(shown.max()))
    lowest, highest = _without_outliers(shown, middle, *extremes)
    notes = ["values far outside the anatomy's were clipped"] if (lowest, highest) != extremes else []
    levels = np.arange(lowest, highest + 1)
    values = levels.astype(np.float64)
    with suppress(*_BROKEN):
        values = modality_values(levels, header)
    indices = middle.astype(np.intp).clip(lowest, highest) - lowest
    window, curve = "full range", values
    for name, hinted in _hints(values, header):
        if hinted is None:
            notes.append(f"{name} was left out, as it is empty or malformed")
        elif (lost := _share_lost(hinted, indices)) > _MOST_LOST:
            notes.append(f"{name} was left out, as it flattens {lost:.0%} of the middle of the film")
        else:
            window, curve = name, hinted
            break
    shades = (curve - curve.min()) / (np.ptp(curve) or 1)
    return Tones(lowest, shades.astype(np.float32), window, notes)


def _without_outliers(shown: Samples, middle: Samples, lowest: int, highest: int) -> tuple[int, int]:
    """Return the lowest and highest value of the anatomy.

    A burned-in marker can have a value far outside that range. It is known by a gap of values that almost no pixel has.
    """
    low, high = np.percentile(middle, [1, 99])
    span = high - low

    def is_gap(start: float, end: float) -> bool:
        return bool(span and np.count_nonzero((shown > start) & (shown < end)) < shown.size / 1000)

    if highest > high + 1.5 * span and is_gap(high + span, high + 1.5 * span):
        highest = int(shown[shown <= high + span].max())
    if lowest < low - 1.5 * span and is_gap(low - 1.5 * span, low - span):
        lowest = int(shown[shown >= low - span].min())
    return lowest, highest


def _hints(values: Values, header: Header) -> Iterator[tuple[str, Values | None]]:
    """Yield the name and curve of each VOI LUT in order, then of each window from the widest. A broken one has None."""
    for number, table in enumerate(header.dataset.get("VOILUTSequence") or (), start=1):
        curve = None
        with suppress(*_BROKEN):
            curve = look_up(values, table, header.dataset)
        yield f"VOI table {number}", curve
    for centre, width in sorted(windows(header), key=lambda window: -window[1]):
        curve, name = windowed(values, centre, width, header)
        yield name, curve


def _share_lost(curve: Values, indices: NDArray[np.intp]) -> float:
    """Return the share of the pixels that fall on a flat part of the curve. `indices` are their entries in it."""
    low, high = np.percentile(indices, [1, 99]).astype(int)
    if low == high:
        return 0
    reach = max((high - low) // 64, 1)
    before, after = (indices - reach).clip(min=0), (indices + reach).clip(max=len(curve) - 1)
    slopes = np.abs(curve[after] - curve[before]) / (after - before)
    return float(np.mean(slopes <= _FLAT * np.ptp(curve[low : high + 1]) / (high - low)))
