"""Where an instance lies on its slide, and which levels of a pyramid to read."""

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
"""How far a level's pixel size may be from the one that is wanted. Finer pixels are averaged."""
_COVERED = 0.9


class SidePictureError(UnsupportedError):
    """The instance is a slide's label, overview or the like."""


def is_slide(header: Header) -> bool:
    return header.text("SOPClassUID") == VLWholeSlideMicroscopyImageStorage


def _side_picture(geometry: Header) -> str | None:
    """What the instance shows, if it is not a level of the scan. Converters often write no Image Type."""
    if "VOLUME" in (kinds := {kind.upper() for kind in geometry.values("ImageType")}):
        return None
    if kinds <= {"ORIGINAL", "DERIVED", "PRIMARY", "SECONDARY", "NONE", "RESAMPLED"}:
        return "label" if geometry.text("SpecimenLabelInImage").upper() == "YES" else None
    return next((kind.lower() for kind in ("LABEL", "OVERVIEW", "THUMBNAIL") if kind in kinds), "side")


@dataclass(frozen=True)
class Level:
    """One pixel matrix of one slide. Instances that share it are parts of one picture."""

    slide: tuple[str, ...]
    rows: int
    columns: int
    spacing: tuple[float, ...]
    """Millimetres between rows, and between columns."""
    origin: tuple[float, ...]
    orientation: tuple[float, ...]
    placed: bool = True
    """False if the instance does not say where on the slide it lies. X then runs across it and Y down."""

    @classmethod
    def read(cls, header: Header, path: Path) -> "Level":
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
        return max(self.spacing) * 1000

    @property
    def area(self) -> float:
        return float(np.ptp(self.outline(0, 0, self.rows, self.columns), axis=0).prod())

    def outline(self, top: int, left: int, bottom: int, right: int) -> NDArray[np.float64]:
        """A rectangle's four corners as X and Y on the slide, in millimetres. The origin is a pixel's centre."""
        between_rows, between_columns = self.spacing
        along_row, along_column = np.reshape(self.orientation, (2, 3))[:, :2]
        steps = np.array([along_column * between_rows, along_row * between_columns])
        corners = np.array([(top, left), (top, right), (bottom, right), (bottom, left)]) - 0.5
        return np.asarray(self.origin + corners @ steps)

    def covers(self, other: "Level") -> bool:
        ours, theirs = (level.outline(0, 0, level.rows, level.columns) for level in (self, other))
        overlap = np.minimum(ours.max(axis=0), theirs.max(axis=0)) - np.maximum(ours.min(axis=0), theirs.min(axis=0))
        return self.slide == other.slide and bool(overlap.clip(0).prod() >= _COVERED * other.area)


def _placement(geometry: Header) -> tuple[tuple[float, ...], tuple[float, ...], bool]:
    origin = [geometry.text(f"TotalPixelMatrixOriginSequence.{axis}OffsetInSlideCoordinateSystem") for axis in "XY"]
    if all(origin) and (orientation := geometry.values("ImageOrientationSlide")):
        return tuple(map(float, origin)), tuple(map(float, orientation)), True
    return (0, 0), (1, 0, 0, 0, 1, 0), False


def choose_levels(levels: Iterable[Level], microns: float) -> list[Level]:
    """For each scanned area, the coarsest level that has the wanted detail, or failing that one nearly as fine."""
    near = [level for level in levels if FINEST <= level.microns / microns <= COARSEST]
    chosen: list[Level] = []
    for level in sorted(near, key=lambda level: (level.microns > 1.1 * microns, abs(level.microns - microns))):
        if not any(taken.covers(level) for taken in chosen):
            chosen.append(level)
    return chosen


def why_not_chosen(level: Level, chosen: Sequence[Level], microns: float) -> str:
    if any(taken.covers(level) for taken in chosen):
        return "another level of its slide was chosen"
    return f"its slide has no level of {FINEST * microns:.2f} to {COARSEST * microns:.2f} microns a pixel"
