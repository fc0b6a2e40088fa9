"""The frames of one instance of a slide, and the position of each in the total pixel matrix."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, filereader

from dicom_node.dataset.files import parse_geometry
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError
from dicom_node.imaging.frames import FrameStore, check_frames, frame_count

MAX_FRAMES = 1_000_000
MAX_SPARSE_FRAMES = 80_000
"""The limit for a sparse instance. Each frame has an item in the header, and pydicom holds them all at once."""
_DEPTH_HOLDERS = (
    "SharedFunctionalGroupsSequence.PlanePositionSlideSequence",
    "PerFrameFunctionalGroupsSequence.PlanePositionSlideSequence",
    "TotalPixelMatrixOriginSequence",
)


@dataclass(frozen=True, slots=True)
class FramePosition:
    """Where a frame belongs: its top left pixel in the total pixel matrix, its optical path and its focal plane."""

    top: int
    left: int
    optical_path: str
    depth: float
    """A number that orders the focal planes of one instance."""


class SlideInstance(FrameStore):
    """One file of a slide: its frames, their positions, and which part of a concatenation it is.

    `full` is true for TILED_FULL, in which the order of the frames gives their positions (PS3.3 C.7.6.17.3).
    """

    def __init__(self, path: Path) -> None:
        with path.open("rb") as stream:
            geometry = parse_geometry(stream)
            self.full = str(geometry.get("DimensionOrganizationType")).strip().upper() == "TILED_FULL"
            check_frames(geometry, MAX_FRAMES if self.full else MAX_SPARSE_FRAMES)
            stream.seek(0)
            dataset = filereader.dcmread(stream, stop_before_pixels=True, force=True)
            super().__init__(path, dataset, stream)
        self.concatenation = str(dataset.get("ConcatenationUID") or "")
        self.offset: int | None = dataset.get("ConcatenationFrameOffsetNumber")
        self.number: int | None = dataset.get("InConcatenationNumber")
        self.total: int | None = dataset.get("InConcatenationTotalNumber")
        self.depth = _depth(dataset) if self.full else 0
        self.instance_number = Header(dataset).text("InstanceNumber").zfill(12)
        if self.full:
            self.positions = list(_full_positions(dataset, self.offset or 0))
        else:
            self.positions = list(_sparse_positions(dataset))
        if len(self.positions) != self.count:
            raise UnreadableError(f"the slide holds {self.count} frames, and places {len(self.positions)}")


def _depth(dataset: Dataset) -> float:
    """Return the Z offset of a TILED_FULL instance, or 0. It orders instances that each hold one focal plane."""
    for holder in _DEPTH_HOLDERS:
        for stated in Header(dataset).values(f"{holder}.ZOffsetInSlideCoordinateSystem"):
            return float(stated)
    return 0


def _full_positions(dataset: Dataset, first: int) -> Iterator[FramePosition]:
    """Yield the positions of TILED_FULL frames: along the rows, then down, then by focal plane and optical path."""
    down = math.ceil(dataset.TotalPixelMatrixRows / dataset.Rows)
    across = math.ceil(dataset.TotalPixelMatrixColumns / dataset.Columns)
    planes = int(dataset.get("TotalPixelMatrixFocalPlanes") or 1)
    paths = [str(item.get("OpticalPathIdentifier")) for item in dataset.get("OpticalPathSequence") or [Dataset()]]
    if first + frame_count(dataset) > len(paths) * planes * down * across:
        raise UnreadableError("the slide has more frames than its size has room for")
    for index in range(first, first + frame_count(dataset)):
        rows_before, column = divmod(index, across)
        layer, row = divmod(rows_before, down)
        path, plane = divmod(layer, planes)
        yield FramePosition(row * dataset.Rows, column * dataset.Columns, paths[path], plane)


def _sparse_positions(dataset: Dataset) -> Iterator[FramePosition]:
    """Yield the positions that a sparse instance states in Plane Position (Slide) (PS3.3 C.8.12.6.1)."""
    shared = dataset.SharedFunctionalGroupsSequence[0]
    shared_path = shared.get("OpticalPathIdentificationSequence") or [Dataset()]
    items = dataset.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    for index, item in enumerate(items):
        items[index] = Dataset()  # Frees the item, which is large once it is parsed.
        (position,) = item.get("PlanePositionSlideSequence") or shared.PlanePositionSlideSequence
        (path,) = item.get("OpticalPathIdentificationSequence") or shared_path
        yield FramePosition(
            position.RowPositionInTotalImagePixelMatrix - 1,
            position.ColumnPositionInTotalImagePixelMatrix - 1,
            str(path.get("OpticalPathIdentifier")),
            float(position.get("ZOffsetInSlideCoordinateSystem") or 0),
        )
