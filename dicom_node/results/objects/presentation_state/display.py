"""How an image's own header says to show it, as the elements of a presentation state (PS3.4 N.2).

A viewer that applies a presentation state ignores the image's window, polarity, shutter and pixel spacing. So the state
must repeat them, or a MONOCHROME1 film would turn into its negative. A broken value is left out.
"""

from contextlib import suppress
from fractions import Fraction

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from dicom_node.dataset.encoding import fill
from dicom_node.dataset.header import Header
from dicom_node.imaging.films.masks import shown_area
from dicom_node.imaging.films.orientation import pixel_aspect
from dicom_node.imaging.greyscale import is_inverted, numbers, table_entries, windows

_EDGES = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
_SHUTTERS = {
    "RECTANGULAR": [f"Shutter{edge}Edge" for edge in _EDGES],
    "CIRCULAR": ["CenterOfCircularShutter", "RadiusOfCircularShutter"],
    "POLYGONAL": ["VerticesOfThePolygonalShutter"],
}
"""The elements that each shape of display shutter needs (PS3.3 C.7.6.11)."""


def is_greyscale(header: Header) -> bool:
    """Whether a greyscale presentation state can apply to the image."""
    return header.text("PhotometricInterpretation") in ("MONOCHROME1", "MONOCHROME2")


def as_stored(header: Header) -> dict[str, object]:
    """The elements, by keyword, that show the whole image as its header asks, neither turned nor flipped."""
    rows, columns = int(header.text("Rows")), int(header.text("Columns"))
    aspect = Fraction(pixel_aspect(header)).limit_denominator(1000)
    area = fill(
        Dataset(),
        DisplayedAreaTopLeftHandCorner=[1, 1],
        DisplayedAreaBottomRightHandCorner=[columns, rows],
        PresentationSizeMode="SCALE TO FIT",
        PresentationPixelAspectRatio=[aspect.numerator, aspect.denominator],
    )
    return {
        "DisplayedAreaSelectionSequence": [area],
        "PresentationLUTShape": "INVERSE" if is_inverted(header) else "IDENTITY",
        "SoftcopyVOILUTSequence": _voi(header),
        **_modality_lut(header),
        **_shutter(header, (rows, columns)),
    }


def _modality_lut(header: Header) -> dict[str, object]:
    if table := _first_table(header, "ModalityLUTSequence"):
        return {"ModalityLUTSequence": [fill(table, ModalityLUTType="US")]}
    slopes, intercepts = numbers(header, "RescaleSlope"), numbers(header, "RescaleIntercept")
    if not (slopes or intercepts):
        return {}
    return {
        "RescaleSlope": format_number_as_ds((slopes and slopes[0]) or 1.0),
        "RescaleIntercept": format_number_as_ds(intercepts[0] if intercepts else 0.0),
        "RescaleType": "US",  # Unspecified.
    }


def _voi(header: Header) -> list[Dataset] | None:
    """The first window, or else the first table."""
    for centre, width in windows(header)[:1]:
        function = header.text("VOILUTFunction")
        window = fill(
            Dataset(),
            WindowCenter=format_number_as_ds(centre),
            WindowWidth=format_number_as_ds(width),
            VOILUTFunction=function if function in ("SIGMOID", "LINEAR_EXACT") else None,
        )
        return [window]
    table = _first_table(header, "VOILUTSequence")
    return [fill(Dataset(), VOILUTSequence=[table])] if table else None


def _first_table(header: Header, keyword: str) -> Dataset | None:
    """A copy of the first item of a LUT sequence, in little endian."""
    with suppress(Exception):  # It is missing or broken, or too large for a header. pydicom's errors are of many types.
        stated = header.dataset[keyword].value[0]
        _, first, bits = stated.LUTDescriptor
        entries = table_entries(stated, header.dataset).astype("<u2")
        if len(entries) > 1:
            table = Dataset()
            table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries) % 2**16, first, bits])
            table.add_new("LUTData", "OW", entries.tobytes())
            return table
    return None


def _shutter(header: Header, shape: tuple[int, int]) -> dict[str, object]:
    """The shutters that wetread itself obeys. One that lacks its numbers, or would hide the film, is left out."""
    _, obeyed = shown_area(np.zeros(shape, np.uint8), header) if header.values("ShutterShape") else (None, [])
    shapes = [one for one in _SHUTTERS if f"{one.lower()} shutter" in obeyed]
    if not shapes:
        return {}
    values = {keyword: list(map(int, numbers(header, keyword))) for one in shapes for keyword in _SHUTTERS[one]}
    return {"ShutterShape": shapes, "ShutterPresentationValue": 0, **values}
