"""Random access to the colour frames of an object that may be far larger than memory.

The frames are located when the object is opened, and each is read only when it is asked for.
"""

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

from dicom_node.errors import PIXELS_MISSING, UnreadableError, UnsupportedError
from dicom_node.imaging.codecs.codestreams import FRAME_STARTS
from dicom_node.imaging.codecs.decoders import plugin_for

MAX_FRAME_PIXELS = 4096 * 4096
_PIXEL_DATA = b"\xe0\x7f\x10\x00"
"""The tag of Pixel Data, in little endian."""


def frame_count(dataset: Dataset) -> int:
    """Return the Number of Frames, or 1 if it is missing or less than that."""
    return max(int(dataset.get("NumberOfFrames") or 1), 1)


def check_frames(dataset: Dataset, limit: int) -> None:
    """Raise unless the object has at most `limit` frames, in 8-bit colour, that can be read one at a time."""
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
    """Locate the fragments of encapsulated pixel data (PS3.5 A.4). The stream must be at the Pixel Data element.

    Return the position of each fragment's item followed by the end of the last, and the Basic Offset Table.
    """
    if not stream.read(12).startswith(_PIXEL_DATA):
        raise UnreadableError(PIXELS_MISSING)
    table = encaps.parse_basic_offsets(stream)
    _, starts = encaps.parse_fragments(stream)
    stream.seek(starts[-1] + 4)
    end = starts[-1] + 8 + struct.unpack("<I", stream.read(4))[0]
    if end > stream.seek(0, io.SEEK_END):
        raise UnreadableError(PIXELS_MISSING)
    return [*starts, end], table


def _begins_a_frame(stream: BinaryIO, fragment: int) -> bool:
    """Whether a fragment starts like a codestream.

    With no offset table there is no other sign. A wrong guess shows as a wrong number of frames.
    """
    stream.seek(fragment + 8)
    return stream.read(8).startswith(FRAME_STARTS)


class FrameStore:
    """The frames of one file, each of which can be read and decoded alone."""

    def __init__(self, path: Path, dataset: Dataset, stream: BinaryIO) -> None:
        """Locate the frames. `stream` must be the open file `path`, at the Pixel Data element."""
        self._path = path
        self._syntax: uid.UID = dataset.file_meta.TransferSyntaxUID
        if self._syntax in uid.MPEGTransferSyntaxes:
            raise UnsupportedError("it is a video")
        self._options = as_pixel_options(dataset, number_of_frames=1, extended_offsets=None, pixel_keyword="PixelData")
        self.shape = (int(dataset.Rows), int(dataset.Columns))
        self.count = frame_count(dataset)
        bounds = self._compressed(stream) if self._syntax.is_encapsulated else self._native(stream)
        self._spans = list(pairwise(bounds))
        if len(self._spans) != self.count:
            raise UnreadableError(f"it states {self.count} frames, and holds {len(self._spans)}")

    def stored(self, index: int) -> bytes:
        """Read the bytes of one frame, without decoding them."""
        start, end = self._spans[index]
        if end - start > 6 * math.prod(self.shape) + 2**20:
            raise UnreadableError("a frame is far longer than its rows and columns allow")
        with self._path.open("rb") as stream:
            stream.seek(start)
            content = stream.read(end - start)
        return b"".join(encaps.generate_fragments(content)) if self._syntax.is_encapsulated else content

    def decode(self, stored: bytes) -> NDArray[np.uint8]:
        """Decode the bytes of one frame to rows x columns x RGB."""
        source = encaps.encapsulate([stored]) if self._syntax.is_encapsulated else stored
        samples, _ = get_decoder(self._syntax).as_array(
            source, decoding_plugin=plugin_for(self._syntax), **self._options
        )
        return samples

    def _compressed(self, stream: BinaryIO) -> list[int]:
        """Return the position of each compressed frame, and the end of the last."""
        bounds, table = fragment_bounds(stream)
        if len(bounds) == self.count + 1:
            return bounds
        if table:
            return [*(bounds[0] + offset for offset in table), bounds[-1]]
        return [*(start for start in bounds[:-1] if _begins_a_frame(stream, start)), bounds[-1]]

    def _native(self, stream: BinaryIO) -> range:
        """Return the position of each uncompressed frame, and the end of the last."""
        head = stream.read(8 if self._syntax.is_implicit_VR else 12)
        if not head.startswith(_PIXEL_DATA):
            raise UnreadableError(PIXELS_MISSING)
        start = stream.tell()
        (length,) = struct.unpack("<I", head[-4:])
        bytes_a_pixel = 2 if self._options["photometric_interpretation"] == "YBR_FULL_422" else 3
        size = math.prod(self.shape) * bytes_a_pixel
        if start + length > stream.seek(0, io.SEEK_END):
            raise UnreadableError(PIXELS_MISSING)
        # One frame more than the header states is enough to show that there are too many.
        return range(start, start + min(length, size * (self.count + 1)) + 1, size)
