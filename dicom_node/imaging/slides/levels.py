"""The levels of a slide's pyramid: where each lies on the slide, and which to read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from dicom_node.dataset.files import parse_geometry
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError

FINEST, COARSEST = 1 / 8, 1.5
"""The range of a usable level's pixel size, as a multiple of the wanted size. Finer pixels are averaged."""
_COVERED = 0.9
"""One level covers another if it overlaps at least this share of the other's area."""


class SidePictureError(UnsupportedError):
    """The instance is not a level of the scan, but a side picture such as the slide's label or overview."""


def is_slide(header: Header) -> bool:
    """Whether the object is a VL Whole Slide Microscopy Image."""
    return header.text("SOPClassUID") == VLWholeSlideMicroscopyImageStorage


def _side_picture(geometry: Header) -> str | None:
    """Return the kind of side picture, or None for a level of the scan. Converters often write no Image Type."""
    kinds = {kind.upper() for kind in geometry.values("ImageType")}
    if "VOLUME" in kinds:
        return None
    if kinds <= {"ORIGINAL", "DERIVED", "PRIMARY", "SECONDARY", "NONE", "RESAMPLED"}:
        return "label" if geometry.text("SpecimenLabelInImage").upper() == "YES" else None
    return next((kind.lower() for kind in ("LABEL", "OVERVIEW", "THUMBNAIL") if kind in kinds), "side")


@dataclass(frozen=True)
class Level:
    """One total pixel matrix of one slide (PS3.3 C.8.12.14). Instances with equal levels are parts of one picture."""

    slide: tuple[str, ...]
    """What identifies the slide: its series, frame of reference and container."""
    rows: int
    columns: int
    spacing: tuple[float, ...]
    """The distance between rows and between columns, in millimetres."""
    origin: tuple[float, ...]
    """X and Y of the first pixel's centre on the slide, in millimetres."""
    orientation: tuple[float, ...]
    """Image Orientation (Slide): the direction cosines of a row and of a column."""
    placed: bool = True
    """False if the instance does not say where it lies on the slide. X then runs across the picture, and Y down."""

    @classmethod
    def read(cls, header: Header, path: Path) -> "Level":
        """Read an instance's level. Raises `SidePictureError` for a label or the like, and else `UnreadableError`."""
        with path.open("rb") as stream:
            dataset = parse_geometry(stream)
        if kind := _side_picture(Header(dataset)):
            raise SidePictureError(f"it is a slide's {kind} picture, not a level of its scan")
        try:
            level = cls(
                tuple(map(header.text, ("SeriesInstanceUID", "FrameOfReferenceUID", "ContainerIdentifier"))),
                int(dataset.TotalPixelMatrixRows),
                int(dataset.TotalPixelMatrixColumns),
                tuple(map(float, dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing)),
                *_placement(Header(dataset)),
            )
            if min(level.rows, level.columns, *level.spacing) > 0 and 0 < level.area < math.inf:
                return level
        except Exception:  # Absent or broken elements: pydicom's errors are of many types.
            pass
        raise UnreadableError("the slide does not state a usable size, pixel spacing and orientation")

    @property
    def microns(self) -> float:
        """The longer side of a pixel, in microns."""
        return max(self.spacing) * 1000

    @property
    def area(self) -> float:
        """The area of the level's bounding box on the slide, in square millimetres."""
        return float(np.ptp(self.outline(0, 0, self.rows, self.columns), axis=0).prod())

    def outline(self, top: int, left: int, bottom: int, right: int) -> NDArray[np.float64]:
        """Return the four corners of a rectangle of pixels, as X and Y on the slide in millimetres."""
        between_rows, between_columns = self.spacing
        along_row, along_column = np.reshape(self.orientation, (2, 3))[:, :2]
        steps = np.array([along_column * between_rows, along_row * between_columns])
        corners = np.array([(top, left), (top, right), (bottom, right), (bottom, left)]) - 0.5  # From pixel centres.
        return np.asarray(self.origin + corners @ steps)

    def covers(self, other: "Level") -> bool:
        """Whether this level shows nearly all of the area that another level of the same slide shows."""
        ours, theirs = (level.outline(0, 0, level.rows, level.columns) for level in (self, other))
        overlap = np.minimum(ours.max(axis=0), theirs.max(axis=0)) - np.maximum(ours.min(axis=0), theirs.min(axis=0))
        return self.slide == other.slide and bool(overlap.clip(0).prod() >= _COVERED * other.area)


def _placement(geometry: Header) -> tuple[tuple[float, ...], tuple[float, ...], bool]:
    """Return a level's `origin`, `orientation` and `placed`."""
    origin = [geometry.text(f"TotalPixelMatrixOriginSequence.{axis}OffsetInSlideCoordinateSystem") for axis in "XY"]
    orientation = geometry.values("ImageOrientationSlide")
    if all(origin) and orientation:
        return tuple(map(float, origin)), tuple(map(float, orientation)), True
    return (0, 0), (1, 0, 0, 0, 1, 0), False


def choose_levels(levels: Iterable[Level], microns: float) -> list[Level]:
    """Choose one level for each scanned area, for a model that wants pixels of this many microns.

    It is the nearest level that has the wanted detail or, if there is none, the nearest coarser one.
    """
    near = [level for level in levels if FINEST <= level.microns / microns <= COARSEST]
    chosen: list[Level] = []
    for level in sorted(near, key=lambda level: (level.microns > 1.1 * microns, abs(level.microns - microns))):
        if not any(taken.covers(level) for taken in chosen):
            chosen.append(level)
    return chosen


def why_not_chosen(level: Level, chosen: Sequence[Level], microns: float) -> str:
    """Return the reason why a level is not read, for the result."""
    if any(taken.covers(level) for taken in chosen):
        return "another level of its slide was chosen"
    return f"its slide has no level of {FINEST * microns:.2f} to {COARSEST * microns:.2f} microns a pixel"
