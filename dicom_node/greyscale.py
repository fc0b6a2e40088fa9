"""Stored values to what a viewer shows: modality transform, window or VOI table, then polarity."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from dicom_node.header import Header

Values = NDArray[np.float64]
_ROWS = 32
_TABLES = ("ModalityLUTSequence", "VOILUTSequence")


def display(stored: NDArray[np.integer], dataset: Dataset) -> tuple[NDArray[np.float32], str]:
    """The picture from 0 (black) to 1 (white), and which window gave it. All steps work on one table."""
    header = Header(dataset)
    lowest = int(stored.min())
    levels = np.arange(lowest, int(stored.max()) + 1)
    limits = _numbers(header, "PixelPaddingValue") + _numbers(header, "PixelPaddingRangeLimit")
    # With one rising curve and no padding, the two ends decide, and the costly histogram would change nothing.
    plain = not (limits or header.values("WindowCenter")[1:] or any(map(dataset.get, _TABLES)))
    counts = np.ones_like(levels) if plain else np.bincount(_index(stored, lowest).ravel())
    padding = (levels >= min(limits, default=np.inf)) & (levels <= max(limits, default=-np.inf))
    counts[padding] = 0

    table, window = _voi(_modality(levels, header), counts, header)
    if header.text("PhotometricInterpretation") == "MONOCHROME1" or header.text("PresentationLUTShape") == "INVERSE":
        table = -table
    shown = table[counts > 0]
    if not shown.size or shown.min() == shown.max():
        return np.zeros(stored.shape, np.float32), window
    shades = np.where(padding, 0, (table - shown.min()) / np.ptp(shown)).astype(np.float32)
    picture = np.empty(stored.shape, np.float32)
    for top in range(0, len(stored), _ROWS):  # The indices of a strip stay in the processor's cache.
        shades.take(_index(stored[top : top + _ROWS], lowest), out=picture[top : top + _ROWS], mode="clip")
    return picture, window


def _index(stored: NDArray[np.integer], lowest: int) -> NDArray[np.intp]:
    return stored.astype(np.intp) - lowest


def _modality(levels: NDArray[np.integer], header: Header) -> Values:
    if header.dataset.get("ModalityLUTSequence"):
        return np.asarray(apply_modality_lut(levels, header.dataset), dtype=np.float64)
    slope, intercept = _numbers(header, "RescaleSlope"), _numbers(header, "RescaleIntercept")
    return levels.astype(np.float64) * (slope[0] if slope and slope[0] else 1) + (intercept[0] if intercept else 0)


def _voi(values: Values, counts: NDArray[np.intp], header: Header) -> tuple[Values, str]:
    """The first VOI table, else the window that clips the fewest pixels, else the values as they are."""
    if tables := header.dataset.get("VOILUTSequence"):
        return _look_up(values, tables[0], header.dataset), "VOI table 1"
    pairs = zip(_numbers(header, "WindowCenter"), _numbers(header, "WindowWidth"), strict=False)
    if not (windows := [(centre, width) for centre, width in pairs if width > 1]):
        return values, "full range"
    centre, width = min(windows, key=lambda window: counts[abs(values - window[0]) > window[1] / 2].sum())
    name = f"window {centre:g}/{width:g}"
    match header.text("VOILUTFunction"):
        case "SIGMOID":
            return np.tanh(2 * (values - centre) / width), f"sigmoid {name}"
        case "LINEAR_EXACT":
            return values.clip(centre - width / 2, centre + width / 2), name
        case _:
            return values.clip(centre - width / 2, centre + width / 2 - 1), name


def _look_up(values: Values, table: Dataset, dataset: Dataset) -> Values:
    count, first, _bits = table.LUTDescriptor
    entries = table.LUTData
    if isinstance(entries, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        entries = np.frombuffer(entries, "u1" if len(entries) - count in (0, 1) else f"{order}u2")
    entries = np.asarray(entries, dtype=np.float64)[: count or 2**16]
    return np.interp(values, first + np.arange(len(entries)), entries)


def _numbers(header: Header, keyword: str) -> list[float]:
    try:
        return [number for number in map(float, header.values(keyword)) if np.isfinite(number)]
    except ValueError:
        return []
