"""Places on an image as SCOORD items (PS3.3 C.18.6).

Their unit is the pixel of the stored image, and (0, 0) is the top left corner of its first pixel. So they hold however
the image is turned, and whatever its pixel spacing is.
"""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset

from dicom_node.imaging.films.orientation import is_oblong, pixel_aspect
from dicom_node.results.objects import templates
from dicom_node.results.objects.coded_sr.items import CHILDREN, EncodedItem, item_template
from dicom_node.results.objects.templates import PLACEHOLDER_UID, code, dcm
from dicom_node.results.report import CodedTerm, ImageResult

SOURCE = dcm("121112", "Source of Measurement")
_REGION = dcm("111030", "Image Region")


def closed(rectangle: Sequence[float]) -> list[float]:
    """Left, top, right and bottom as the x and y of a closed line, clockwise from the top left corner."""
    left, top, right, bottom = map(float, rectangle)
    return [left, top, right, top, right, bottom, left, bottom, left, top]


def is_drawn_right(image: ImageResult) -> bool:
    """Whether OHIF would draw a region of this image in its place. It swaps the two sides of an oblong pixel."""
    return not is_oblong(pixel_aspect(image.header))


def region(image: ImageResult, rectangle: Sequence[float]) -> list[EncodedItem]:
    """The item that says that a score was inferred from a region (PS3.16 TID 320).

    OHIF draws only a score's first item. So a region that it would misplace comes after the corners of the image.
    """
    item = _inferred_from(_REGION, image, "POLYLINE", closed(rectangle))
    return item if is_drawn_right(image) else whole_image(image) + item


def whole_image(image: ImageResult, frame: int | None = None, outlined: bool = False) -> list[EncodedItem]:
    """The item that says that a score was inferred from all of an image or frame. No item if the size is not known.

    OHIF fails on a score that has no coordinates. It writes a label beside a line, but not beside points. So the item
    holds only the image's four corners, unless it is to be `outlined`.
    """
    columns, rows = image.header.text("Columns"), image.header.text("Rows")
    if not (columns.isdecimal() and rows.isdecimal()):
        return []
    line = closed((0, 0, int(columns), int(rows)))
    if outlined:
        return _inferred_from(SOURCE, image, "POLYLINE", line, frame)
    return _inferred_from(SOURCE, image, "MULTIPOINT", line[:-2], frame)


def _inferred_from(
    name: CodedTerm, image: ImageResult, graphic_type: str, points: list[float], frame: int | None = None
) -> list[EncodedItem]:
    """One item, or none for an object of a private class: coordinates can only be selected from an IMAGE item."""
    if not templates.is_image(image.reference):
        return []
    item = _coordinates(name).filled(
        GraphicType=graphic_type,
        GraphicData=points,
        PixelOriginInterpretation="FRAME" if image.slide else None,  # With no frame number, it means every tile.
    )
    (source,) = _coordinates(name).children
    selected_from = templates.sop_reference(image.reference, [frame] if frame else [])
    return [item.holding(CHILDREN, [source.filled(ReferencedSOPSequence=[selected_from])])]


@item_template
def _coordinates(name: CodedTerm) -> Dataset:
    import highdicom as hd

    source = hd.sr.SourceImageForRegion(templates.placeholder_image().SOPClassUID, PLACEHOLDER_UID)
    return hd.sr.CoordinatesForMeasurement("POINT", np.zeros((1, 2)), source, code(name))
