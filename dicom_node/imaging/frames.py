"""The colour frames of an object that may be far larger than memory: each is found at once, and read when asked for."""

import io
import math
import struct
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, encaps, uid
from pydicom.pixels import as_pixel_options, get_decoder

from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.codecs.codestreams import FRAME_STARTS
from dicom_node.imaging.codecs.decoders import plugin_for

MAX_FRAME_PIXELS = 4096 * 4096
_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_CUT_SHORT = "the pixel data is missing or cut short"


def frame_count(dataset: Dataset) -> int:
    return max(int(dataset.get("NumberOfFrames") or 1), 1)


def check_frames(dataset: Dataset, limit: int) -> None:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax.is_deflated or not syntax.is_little_endian:
        raise UnsupportedError(f"an object in {syntax.name} cannot be read frame by frame")
    if dataset.SamplesPerPixel != 3 or (dataset.BitsAllocated != 8 and syntax not in uid.MPEGTransferSyntaxes):
        raise UnsupportedError("its frames are not in colour of 8 bits a sample")
    if dataset.Rows * dataset.Columns > MAX_FRAME_PIXELS:
        raise UnreadableError(f"its frames have more than the limit of {MAX_FRAME_PIXELS:,} pixels")
    if frame_count(dataset) > limit:
        raise UnreadableError(f"it has more than the limit of {limit:,} frames")


def fragment_bounds(stream: BinaryIO) -> tuple[list[int], list[int]]:
    """Where each fragment's item starts and the last ends, and the offset table. The stream is at the pixel data."""
    if not stream.read(12).startswith(_PIXEL_DATA):
        raise UnreadableError(_CUT_SHORT)
    table = encaps.parse_basic_offsets(stream)
    _, starts = encaps.parse_fragments(stream)
    stream.seek(starts[-1] + 4)
    end = starts[-1] + 8 + struct.unpack("<I", stream.read(4))[0]
    if end > stream.seek(0, io.SEEK_END):
        raise UnreadableError(_CUT_SHORT)
    return [*starts, end], table


def _begins_a_frame(stream: BinaryIO, fragment: int) -> bool:
    """With no offset table, only its first bytes tell. The number of frames then shows whether they told right."""
    stream.seek(fragment + 8)
    return stream.read(8).startswith(FRAME_STARTS)


class FrameStore:
    def __init__(self, path: Path, dataset: Dataset, stream: BinaryIO) -> None:
        """`stream` is of `path`, and at the pixel data."""
        self._path = path
        self._syntax: uid.UID = dataset.file_meta.TransferSyntaxUID
        if self._syntax in uid.MPEGTransferSyntaxes:
            raise UnsupportedError("it is a video")
        self._options = as_pixel_options(dataset, number_of_frames=1, extended_offsets=None, pixel_keyword="PixelData")
        self.shape = (int(dataset.Rows), int(dataset.Columns))
        self.count = frame_count(dataset)
        self._spans = list(pairwise(self._compressed(stream) if self._syntax.is_encapsulated else self._native(stream)))
        if len(self._spans) != self.count:
            raise UnreadableError(f"it states {self.count} frames, and holds {len(self._spans)}")

    def stored(self, index: int) -> bytes:
        start, end = self._spans[index]
        if end - start > 6 * math.prod(self.shape) + 2**20:
            raise UnreadableError("a frame is far longer than its rows and columns allow")
        with self._path.open("rb") as stream:
            stream.seek(start)
            content = stream.read(end - start)
        return b"".join(encaps.generate_fragments(content)) if self._syntax.is_encapsulated else content

    def decode(self, stored: bytes) -> NDArray[np.uint8]:
        """Rows x columns x RGB."""
        source = encaps.encapsulate([stored]) if self._syntax.is_encapsulated else stored
        samples, _ = get_decoder(self._syntax).as_array(
            source, decoding_plugin=plugin_for(self._syntax), **self._options
        )
        return samples

    def _compressed(self, stream: BinaryIO) -> list[int]:
        bounds, table = fragment_bounds(stream)
        if len(bounds) == self.count + 1:
            return bounds
        if table:
            return [*(bounds[0] + offset for offset in table), bounds[-1]]
        return [*(start for start in bounds[:-1] if _begins_a_frame(stream, start)), bounds[-1]]

    def _native(self, stream: BinaryIO) -> range:
        if not (head := stream.read(8 if self._syntax.is_implicit_VR else 12)).startswith(_PIXEL_DATA):
            raise UnreadableError(_CUT_SHORT)
        start, (length,) = stream.tell(), struct.unpack("<I", head[-4:])
        size = math.prod(self.shape) * (2 if self._options["photometric_interpretation"] == "YBR_FULL_422" else 3)
        if start + length > stream.seek(0, io.SEEK_END):
            raise UnreadableError(_CUT_SHORT)
        return range(start, start + min(length, size * (self.count + 1)) + 1, size)
