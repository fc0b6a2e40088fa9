"""The frames of one instance of a slide, and where each belongs."""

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
"""Each has an item in the header, and pydicom holds them all at once."""
_DEPTH_HOLDERS = (
    "SharedFunctionalGroupsSequence.PlanePositionSlideSequence",
    "PerFrameFunctionalGroupsSequence.PlanePositionSlideSequence",
    "TotalPixelMatrixOriginSequence",
)


@dataclass(frozen=True, slots=True)
class Place:
    top: int
    left: int
    optical_path: str
    depth: float
    """Its order among the focal planes of its instance."""


class Frames(FrameStore):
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
        self.places = list(_full_places(dataset, self.offset or 0) if self.full else _sparse_places(dataset))
        if len(self.places) != self.count:
            raise UnreadableError(f"the slide holds {self.count} frames, and places {len(self.places)}")


def _depth(dataset: Dataset) -> float:
    """Where a fully tiled instance lies among others that each hold one focal plane. Zero if it does not say."""
    for holder in _DEPTH_HOLDERS:
        for stated in Header(dataset).values(f"{holder}.ZOffsetInSlideCoordinateSystem"):
            return float(stated)
    return 0


def _full_places(dataset: Dataset, first: int) -> Iterator[Place]:
    """Along the rows, then down, then through the focal planes, then through the optical paths."""
    down = math.ceil(dataset.TotalPixelMatrixRows / dataset.Rows)
    across = math.ceil(dataset.TotalPixelMatrixColumns / dataset.Columns)
    planes = int(dataset.get("TotalPixelMatrixFocalPlanes") or 1)
    paths = [str(item.get("OpticalPathIdentifier")) for item in dataset.get("OpticalPathSequence") or [Dataset()]]
    if first + frame_count(dataset) > len(paths) * planes * down * across:
        raise UnreadableError("the slide has more frames than its size has room for")
    for index in range(first, first + frame_count(dataset)):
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
