"""The frames of one instance of a slide: where each belongs, and its pixels when they are asked for."""

import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, encaps, filereader, uid
from pydicom.pixels import as_pixel_options, get_decoder

from dicom_node.decoders import plugin_for
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.files import parse_geometry

MAX_FRAME_PIXELS = 4096 * 4096
MAX_FRAMES = 1_000_000
MAX_SPARSE_FRAMES = 80_000
"""Each has an item in the header, and pydicom holds them all at once."""
_PIXEL_DATA = b"\xe0\x7f\x10\x00"


@dataclass(frozen=True, slots=True)
class Place:
    top: int
    left: int
    optical_path: str
    depth: float


class Frames:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as stream:
            _check(parse_geometry(stream))
            stream.seek(0)
            dataset = filereader.dcmread(stream, stop_before_pixels=True, force=True)
            self._syntax = dataset.file_meta.TransferSyntaxUID
            self._options = as_pixel_options(
                dataset, number_of_frames=1, extended_offsets=None, pixel_keyword="PixelData"
            )
            self.shape = (int(dataset.Rows), int(dataset.Columns))
            self.full = _is_full(dataset)
            self.concatenation = str(dataset.get("ConcatenationUID") or "")
            self.offset = int(dataset.get("ConcatenationFrameOffsetNumber") or 0)
            self.parts = int(dataset.get("InConcatenationTotalNumber") or 1)
            self.places = list(_full_places(dataset, self.offset) if self.full else _sparse_places(dataset))
            self._spans = list(pairwise(self._bounds(stream)))
        if len(self._spans) != len(self.places):
            raise UnreadableError(f"the slide states {len(self.places)} frames, and holds {len(self._spans)}")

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

    def _bounds(self, stream: BinaryIO) -> list[int]:
        """Where each frame starts, and where the last ends. The stream is at the pixel data's tag."""
        if not (start := stream.read(8 if self._syntax.is_implicit_VR else 12)).startswith(_PIXEL_DATA):
            raise UnreadableError("the pixel data is missing or cut short")
        if self._syntax.is_encapsulated:
            table = encaps.parse_basic_offsets(stream)
            _, fragments = encaps.parse_fragments(stream)
            stream.seek(fragments[-1] + 4)
            end = fragments[-1] + 8 + struct.unpack("<I", stream.read(4))[0]
            whole = len(fragments) == len(self.places) or not table
            bounds = [*(fragments if whole else (fragments[0] + offset for offset in table)), end]
        else:
            (length,) = struct.unpack("<I", start[-4:])
            size = math.prod(self.shape) * (2 if self._options["photometric_interpretation"] == "YBR_FULL_422" else 3)
            bounds = list(range(stream.tell(), stream.tell() + min(length, size * (MAX_FRAMES + 1)) + 1, size))
        if bounds[-1] > stream.seek(0, io.SEEK_END):
            raise UnreadableError("the pixel data is missing or cut short")
        return bounds


def _check(dataset: Dataset) -> None:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax.is_deflated or not syntax.is_little_endian or syntax in uid.MPEGTransferSyntaxes:
        raise UnsupportedError(f"a slide in {syntax.name} cannot be read frame by frame")
    if (dataset.SamplesPerPixel, dataset.BitsAllocated) != (3, 8):
        raise UnsupportedError("it is not a colour slide of 8 bits a sample")
    if dataset.Rows * dataset.Columns > MAX_FRAME_PIXELS:
        raise UnreadableError(f"its frames have more than the limit of {MAX_FRAME_PIXELS:,} pixels")
    if _count(dataset) > (limit := MAX_FRAMES if _is_full(dataset) else MAX_SPARSE_FRAMES):
        raise UnreadableError(f"it has more than the limit of {limit:,} frames")


def _count(dataset: Dataset) -> int:
    return max(int(dataset.get("NumberOfFrames") or 1), 1)


def _is_full(dataset: Dataset) -> bool:
    return str(dataset.get("DimensionOrganizationType")).strip().upper() == "TILED_FULL"


def _full_places(dataset: Dataset, first: int) -> Iterator[Place]:
    """Along the rows, then down, then through the focal planes, then through the optical paths."""
    down = math.ceil(dataset.TotalPixelMatrixRows / dataset.Rows)
    across = math.ceil(dataset.TotalPixelMatrixColumns / dataset.Columns)
    planes = int(dataset.get("TotalPixelMatrixFocalPlanes") or 1)
    paths = [str(item.get("OpticalPathIdentifier")) for item in dataset.get("OpticalPathSequence") or [Dataset()]]
    if first + _count(dataset) > len(paths) * planes * down * across:
        raise UnreadableError("the slide has more frames than its size has room for")
    for index in range(first, first + _count(dataset)):
        (layer, row), column = divmod(index // across, down), index % across
        yield Place(row * dataset.Rows, column * dataset.Columns, paths[layer // planes], layer % planes)


def _sparse_places(dataset: Dataset) -> Iterator[Place]:
    shared = dataset.SharedFunctionalGroupsSequence[0]
    shared_path = shared.get("OpticalPathIdentificationSequence") or [Dataset()]
    items = dataset.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    for index, item in enumerate(items):
        items[index] = Dataset()  # Once parsed it is large, and there are many.
        (position,) = item.get("PlanePositionSlideSequence") or shared.PlanePositionSlideSequence
        (path,) = item.get("OpticalPathIdentificationSequence") or shared_path
        yield Place(
            position.RowPositionInTotalImagePixelMatrix - 1,
            position.ColumnPositionInTotalImagePixelMatrix - 1,
            str(path.get("OpticalPathIdentifier")),
            float(position.get("ZOffsetInSlideCoordinateSystem") or 0),
        )
