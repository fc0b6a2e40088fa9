"""Choosing the bits of a stored sample that hold the image (PS3.5 8.1.1), where header and samples disagree."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

Samples = NDArray[np.integer]

_ROWS_SAMPLED = 256


def meaningful_bits(raw: Samples, dataset: Dataset) -> tuple[Samples, str | None]:
    """Return the image's samples, and a note if they are not just the low bits that Bits Stored counts.

    The higher bits can be junk, an overlay or part of the image. A wrong choice makes values wrap round, which shows as
    sudden jumps between neighbours. So the choice with the fewest jumps is taken.
    """
    width, bits = 8 * raw.itemsize, int(dataset.BitsStored)
    lowest = -(2 ** (bits - 1)) if raw.dtype.kind == "i" else 0
    if bits >= width or (lowest <= raw.min() and raw.max() < lowest + 2**bits):
        return raw, None

    def below(high_bit: int) -> Samples:
        return np.asarray((raw << (width - 1 - high_bit)) >> (width - bits))

    choices: list[tuple[Samples, str | None]] = [(below(bits - 1), None)]
    high_bit = int(dataset.get("HighBit") or 0)
    if bits <= high_bit < width:
        choices.insert(0, (below(high_bit), f"the {bits} bits up to High Bit {high_bit}"))
    choices.append((raw, f"all {width} bits, as the values run past Bits Stored"))
    return min(choices, key=lambda choice: _jumps(choice[0]))


def _jumps(samples: Samples) -> float:
    """Count the neighbours that are more than half the range apart.

    A flat picture counts as infinitely many, because it comes from bits that the image does not use.
    """
    rows = samples[:: len(samples) // _ROWS_SAMPLED + 1].astype(np.int32)
    span = int(np.ptp(rows))
    if span == 0:
        return np.inf
    return int(np.count_nonzero(np.abs(np.diff(rows, axis=1)) > span / 2))
