"""Which bits of a stored sample are the image (PS3.5 8.1.1), where the header and the samples disagree."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

Samples = NDArray[np.integer]

_ROWS_SAMPLED = 256


def meaningful_bits(raw: Samples, dataset: Dataset) -> tuple[Samples, str | None]:
    """The samples, and a note if they are not simply the low bits that Bits Stored counts.

    Bits above those can be junk, an overlay or the image itself. The wrong choice tears the picture where a value
    wraps round, so the choice with the fewest tears is taken.
    """
    width, bits = 8 * raw.itemsize, int(dataset.BitsStored)
    lowest = -(2 ** (bits - 1)) if raw.dtype.kind == "i" else 0
    if bits >= width or (lowest <= raw.min() and raw.max() < lowest + 2**bits):
        return raw, None

    def below(high_bit: int) -> Samples:
        return np.asarray((raw << (width - 1 - high_bit)) >> (width - bits))

    choices: list[tuple[Samples, str | None]] = [(below(bits - 1), None)]
    if bits <= (high_bit := int(dataset.get("HighBit") or 0)) < width:
        choices.insert(0, (below(high_bit), f"the {bits} bits up to High Bit {high_bit}"))
    choices.append((raw, f"all {width} bits, as the values run past Bits Stored"))
    return min(choices, key=lambda choice: _tears(choice[0]))


def _tears(samples: Samples) -> float:
    """How many neighbours are over half the range apart. A flat picture comes of bits that the image does not use."""
    rows = samples[:: len(samples) // _ROWS_SAMPLED + 1].astype(np.int32)
    span = int(np.ptp(rows))
    return int(np.count_nonzero(np.abs(np.diff(rows, axis=1)) > span / 2)) if span else np.inf
