"""Stored values to what a viewer shows: modality transform, window or VOI table, then polarity."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from dicom_node.dataset.header import Header

Values = NDArray[np.float64]
_ROWS = 32
_TABLES = ("ModalityLUTSequence", "VOILUTSequence")


def display(stored: NDArray[np.integer], dataset: Dataset) -> tuple[NDArray[np.float32], str]:
    """The picture from 0 (black) to 1 (white), and which window gave it. All steps work on one table."""
    header = Header(dataset)
    lowest = int(stored.min())
    levels = np.arange(lowest, int(stored.max()) + 1)
    padding = is_padding(levels, header)
    # With one rising curve and no padding, the two ends decide, and the costly histogram would change nothing.
    plain = not (padding.any() or header.values("WindowCenter")[1:] or any(map(dataset.get, _TABLES)))
    counts = np.ones_like(levels) if plain else np.bincount(_index(stored, lowest).ravel())
    counts[padding] = 0

    table, window = _voi(modality_values(levels, header), counts, header)
    if is_inverted(header):
        table = -table
    shown = table[counts > 0]
    if not shown.size or shown.min() == shown.max():
        return np.zeros(stored.shape, np.float32), window
    shades = np.where(padding, 0, (table - shown.min()) / np.ptp(shown)).astype(np.float32)
    return shaded(stored, lowest, shades), window


def shaded(stored: NDArray[np.integer], lowest: int, shades: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each pixel's entry in a table that starts at the value `lowest`."""
    picture = np.empty(stored.shape, np.float32)
    for top in range(0, len(stored), _ROWS):  # The indices of a strip stay in the processor's cache.
        shades.take(_index(stored[top : top + _ROWS], lowest), out=picture[top : top + _ROWS], mode="clip")
    return picture


def is_inverted(header: Header) -> bool:
    return header.text("PhotometricInterpretation") == "MONOCHROME1" or header.text("PresentationLUTShape") == "INVERSE"


def is_padding(stored: NDArray[np.integer], header: Header) -> NDArray[np.bool_]:
    limits = numbers(header, "PixelPaddingValue") + numbers(header, "PixelPaddingRangeLimit")
    return (stored >= min(limits, default=np.inf)) & (stored <= max(limits, default=-np.inf))


def _index(stored: NDArray[np.integer], lowest: int) -> NDArray[np.intp]:
    return stored.astype(np.intp) - lowest


def modality_values(levels: NDArray[np.integer], header: Header) -> Values:
    if header.dataset.get("ModalityLUTSequence"):
        return np.asarray(apply_modality_lut(levels, header.dataset), dtype=np.float64)
    slope, intercept = numbers(header, "RescaleSlope"), numbers(header, "RescaleIntercept")
    return levels.astype(np.float64) * (slope[0] if slope and slope[0] else 1) + (intercept[0] if intercept else 0)


def _voi(values: Values, counts: NDArray[np.intp], header: Header) -> tuple[Values, str]:
    """The first VOI table, else the window that clips the fewest pixels, else the values as they are."""
    if tables := header.dataset.get("VOILUTSequence"):
        return look_up(values, tables[0], header.dataset), "VOI table 1"
    if not (stated := windows(header)):
        return values, "full range"
    centre, width = min(stated, key=lambda window: counts[abs(values - window[0]) > window[1] / 2].sum())
    return windowed(values, centre, width, header)


def windows(header: Header) -> list[tuple[float, float]]:
    """The centre and the width of each window that has a width."""
    pairs = zip(numbers(header, "WindowCenter"), numbers(header, "WindowWidth"), strict=False)
    return [(centre, width) for centre, width in pairs if width > 1]


def windowed(values: Values, centre: float, width: float, header: Header) -> tuple[Values, str]:
    """The values through a window (PS3.3 C.11.2.1), and its name."""
    name = f"window {centre:g}/{width:g}"
    match header.text("VOILUTFunction"):
        case "SIGMOID":
            return np.tanh(2 * (values - centre) / width), f"sigmoid {name}"
        case "LINEAR_EXACT":
            return values.clip(centre - width / 2, centre + width / 2), name
        case _:
            return values.clip(centre - width / 2, centre + width / 2 - 1), name


def look_up(values: Values, table: Dataset, dataset: Dataset) -> Values:
    count, first, _bits = table.LUTDescriptor
    entries = table.LUTData
    if isinstance(entries, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        entries = np.frombuffer(entries, "u1" if len(entries) - count in (0, 1) else f"{order}u2")
    entries = np.asarray(entries, dtype=np.float64)[: count or 2**16]
    return np.interp(values, first + np.arange(len(entries)), entries)


def numbers(header: Header, keyword: str) -> list[float]:
    try:
        return [number for number in map(float, header.values(keyword)) if np.isfinite(number)]
    except ValueError:
        return []
