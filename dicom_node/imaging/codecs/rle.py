"""RLE Lossless (PS3.5 annex G). Its segments are PackBits, which imagecodecs unpacks ten times as fast as pydicom."""

from contextlib import suppress
from itertools import pairwise

import imagecodecs
import numpy as np
from pydicom.pixels.decoders import rle
from pydicom.pixels.decoders.base import DecodeRunner

_HEADER_BYTES = 64


def decode_rle(frame: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame to the samples that pydicom's own decoder gives.

    That decoder still gets any frame whose segments are not exactly as long as they should be. It forgives some flaws,
    and a stored result may rest on that.
    """
    starts = rle._rle_parse_header(frame[:_HEADER_BYTES])
    pixels, width = runner.rows * runner.columns, runner.bits_allocated // 8
    if runner.bits_allocated % 8 == 0 and len(starts) == runner.samples_per_pixel * width:
        with suppress(imagecodecs.PackbitsError, ValueError):  # The second is NumPy's, for a segment that is short.
            samples = np.empty((pixels, runner.samples_per_pixel, width), np.uint8)
            for number, (start, end) in enumerate(pairwise([*starts, len(frame)])):
                segment = imagecodecs.packbits_decode(frame[start:end], out=pixels)
                sample, byte = divmod(number, width)
                # A sample's first segment has its highest byte, which comes last in little endian.
                samples[:, sample, -1 - byte] = np.frombuffer(segment, np.uint8, count=pixels)
            runner.set_option("planar_configuration", 0)
            return samples.tobytes()
    return bytes(rle._decode_frame(frame, runner))
