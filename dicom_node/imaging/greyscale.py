"""The greyscale pipeline of a viewer: modality LUT (PS3.3 C.11.1), window or VOI LUT (C.11.2), and polarity."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from dicom_node.dataset.header import Header

Values = NDArray[np.float64]
_ROWS = 32
_TABLES = ("ModalityLUTSequence", "VOILUTSequence")


def display(stored: NDArray[np.integer], dataset: Dataset) -> tuple[NDArray[np.float32], str]:
    """Return the picture that a viewer shows, from 0 (black) to 1 (white), and the name of the window used.

    Each step works on a table of the stored values, so the pixels themselves are mapped only once.
    """
    header = Header(dataset)
    lowest = int(stored.min())
    levels = np.arange(lowest, int(stored.max()) + 1)
    padding = is_padding(levels, header)
    # The histogram is slow. With one rising curve and no padding it is not needed, as the two extremes set the range.
    has_table = any(dataset.get(keyword) for keyword in _TABLES)
    plain = not (has_table or padding.any() or len(header.values("WindowCenter")) > 1)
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
    """Map each pixel of 8 or 16 bits through a table of shades, whose first entry is for the stored value `lowest`."""
    # In a table of every possible value, a pixel is its own index. Negative values count from the end.
    every_value = np.arange(256**stored.itemsize).astype(stored.dtype)
    table = shades.take(_index(every_value, lowest), mode="clip")
    picture = np.empty(stored.shape, np.float32)
    for top in range(0, len(stored), _ROWS):  # In strips, so that the indices fit the processor's cache.
        table.take(stored[top : top + _ROWS], out=picture[top : top + _ROWS], mode="wrap")
    return picture


def is_inverted(header: Header) -> bool:
    """Whether the header says that low values are shown white."""
    return header.text("PhotometricInterpretation") == "MONOCHROME1" or header.text("PresentationLUTShape") == "INVERSE"


def is_padding(stored: NDArray[np.integer], header: Header) -> NDArray[np.bool_]:
    """Return which values are pixel padding (PS3.3 C.7.5.1.1.2)."""
    limits = numbers(header, "PixelPaddingValue") + numbers(header, "PixelPaddingRangeLimit")
    return (stored >= min(limits, default=np.inf)) & (stored <= max(limits, default=-np.inf))


def _index(stored: NDArray[np.integer], lowest: int) -> NDArray[np.intp]:
    return stored.astype(np.intp) - lowest


def modality_values(levels: NDArray[np.integer], header: Header) -> Values:
    """Apply the Modality LUT, or the rescale slope and intercept. A slope of 0 counts as 1."""
    if header.dataset.get("ModalityLUTSequence"):
        return np.asarray(apply_modality_lut(levels, header.dataset), dtype=np.float64)
    slopes, intercepts = numbers(header, "RescaleSlope"), numbers(header, "RescaleIntercept")
    slope = slopes[0] if slopes and slopes[0] != 0 else 1
    intercept = intercepts[0] if intercepts else 0
    return levels.astype(np.float64) * slope + intercept


def _voi(values: Values, counts: NDArray[np.intp], header: Header) -> tuple[Values, str]:
    """Apply the first VOI LUT, or else the window that clips the fewest pixels. With neither, change nothing."""
    if tables := header.dataset.get("VOILUTSequence"):
        return look_up(values, tables[0], header.dataset), "VOI table 1"
    stated = windows(header)
    if not stated:
        return values, "full range"
    centre, width = min(stated, key=lambda window: counts[abs(values - window[0]) > window[1] / 2].sum())
    return windowed(values, centre, width, header)


def windows(header: Header) -> list[tuple[float, float]]:
    """Return the centre and width of each window that is wider than 1."""
    pairs = zip(numbers(header, "WindowCenter"), numbers(header, "WindowWidth"), strict=False)
    return [(centre, width) for centre, width in pairs if width > 1]


def windowed(values: Values, centre: float, width: float, header: Header) -> tuple[Values, str]:
    """Apply a window (PS3.3 C.11.2.1.2 and C.11.2.1.3). Return the new values and the window's name."""
    name = f"window {centre:g}/{width:g}"
    match header.text("VOILUTFunction"):
        case "SIGMOID":
            return np.tanh(2 * (values - centre) / width), f"sigmoid {name}"
        case "LINEAR_EXACT":
            return values.clip(centre - width / 2, centre + width / 2), name
        case _:
            return values.clip(centre - width / 2, centre + width / 2 - 1), name


def look_up(values: Values, table: Dataset, dataset: Dataset) -> Values:
    """Apply one item of a VOI LUT Sequence (PS3.3 C.11.2.1.1)."""
    entries = table_entries(table, dataset)
    return np.interp(values, table.LUTDescriptor[1] + np.arange(len(entries)), entries)


def table_entries(table: Dataset, dataset: Dataset) -> Values:
    """Return the LUT Data of one item of a LUT sequence, whatever its VR and byte order."""
    count, _first, _bits = table.LUTDescriptor
    entries = table.LUTData
    if isinstance(entries, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        is_8_bit = len(entries) in (count, count + 1)  # An odd length is padded.
        entries = np.frombuffer(entries, "u1" if is_8_bit else f"{order}u2")
    return np.asarray(entries, dtype=np.float64)[: count or 2**16]  # A count of 0 means 65,536.


def numbers(header: Header, keyword: str) -> list[float]:
    """Return an element's finite numbers, or an empty list if any value is not a number."""
    try:
        return [number for number in map(float, header.values(keyword)) if np.isfinite(number)]
    except ValueError:
        return []
