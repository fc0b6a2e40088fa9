"""One picture in the forms that consoles store it in. Each function takes 12-bit pixels and gives a data set."""

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset
from pydicom.pixels import pack_bits

from tests.support.films import film

RIM = 40


def item(**elements):
    one = Dataset()
    one.update(elements)
    return one


def with_vr(dataset, keyword, vr, value):
    dataset.add_new(keyword, vr, value)
    return dataset


def voi_table(entries, first=0):
    table = with_vr(Dataset(), "LUTDescriptor", "US", [len(entries), first, 16])
    return with_vr(table, "LUTData", "OW", np.asarray(entries, "<u2").tobytes())


def in_a_rim(pixels):
    """Unexposed plate: bright, and not of one shade, so only a tag can say that it is no image."""
    plate = np.random.default_rng(0).integers(2500, 4096, np.add(pixels.shape, 2 * RIM), np.uint16)
    plate[RIM:-RIM, RIM:-RIM] = pixels
    return plate


def rectangle(pixels):
    rows, columns = pixels.shape
    return {
        "ShutterShape": "RECTANGULAR",
        "ShutterLeftVerticalEdge": RIM + 1,
        "ShutterRightVerticalEdge": RIM + columns,
        "ShutterUpperHorizontalEdge": RIM + 1,
        "ShutterLowerHorizontalEdge": RIM + rows,
    }


def polygon_shutter(pixels):
    top, left, bottom, right = RIM + 1, RIM + 1, RIM + pixels.shape[0], RIM + pixels.shape[1]
    vertices = [top, left, top, right, bottom, right, bottom, left]
    return film(in_a_rim(pixels), ShutterShape="POLYGONAL", VerticesOfThePolygonalShutter=vertices)


def bitmap_shutter(pixels):
    dataset = film(in_a_rim(pixels), ShutterShape="BITMAP", ShutterOverlayGroup=0x6002)
    hidden = np.pad(np.zeros(pixels.shape, np.uint8), RIM, constant_values=1)
    for element, vr, value in (
        (0x0010, "US", hidden.shape[0]),
        (0x0011, "US", hidden.shape[1]),
        (0x0100, "US", 1),
        (0x3000, "OW", pack_bits(hidden)),
    ):
        dataset.add_new((0x6002, element), vr, value)
    return dataset


def padded(pixels):
    dataset = film(np.pad(pixels + 100, RIM, constant_values=65535), 16)
    return with_vr(dataset, "PixelPaddingValue", "US", 65535)


def padded_by_a_range(pixels):
    dataset = film(in_a_rim(pixels.astype(np.uint16) + 5000), 16)
    return with_vr(with_vr(dataset, "PixelPaddingValue", "US", 0), "PixelPaddingRangeLimit", "US", 4095)


def marked(pixels, shade):
    """With a side marker burned in at that value."""
    mask = Image.new("1", pixels.shape[::-1])
    ImageDraw.Draw(mask).text((0.8 * pixels.shape[1], 10), "L", 1, font_size=30)
    return np.where(np.asarray(mask), shade, pixels).astype(np.uint16)


def with_bits(dataset, stored, high):
    dataset.BitsStored, dataset.HighBit = stored, high
    return dataset


def in_groups(pixels, keyword, **macros):
    return film(pixels, **{keyword: [item(**{name: [item(**macro)] for name, macro in macros.items()})]})


def turned(pixels, quarters, mirrored):
    """Patient Orientation names where the rows run to, and then the columns."""
    across, down = "L", "F"
    opposite = dict(zip("LRHF", "RLFH", strict=True))
    for _ in range(quarters):
        pixels, across, down = np.rot90(pixels), down, opposite[across]
    if mirrored:
        pixels, across = pixels[:, ::-1], opposite[across]
    return film(np.ascontiguousarray(pixels), PatientOrientation=[across, down])


def widened(pixels, **tags):
    wide = Image.fromarray(pixels.astype(np.float32)).resize((2 * pixels.shape[1], len(pixels)), Image.BICUBIC)
    return film(np.asarray(wide).round().clip(0, 4095).astype(np.uint16), **tags)


SAME_FILM = {
    "rectangular shutter": lambda p: film(in_a_rim(p), **rectangle(p)),
    "polygonal shutter": polygon_shutter,
    "bitmap shutter": bitmap_shutter,
    "shutter in the functional groups": lambda p: in_groups(
        in_a_rim(p), "SharedFunctionalGroupsSequence", FrameDisplayShutterSequence=rectangle(p)
    ),
    "shutter with no edges": lambda p: film(p, ShutterShape=["RECTANGULAR", "CIRCULAR", "POLYGONAL", "BITMAP"]),
    "shutter with every edge at 0": lambda p: film(
        p, **dict.fromkeys(rectangle(p), 0) | {"ShutterShape": "RECTANGULAR"}
    ),
    "padding": padded,
    "range of padding": padded_by_a_range,
    **{
        f"{quarters} quarter turns{', mirrored' * mirrored}": lambda p, how=(quarters, mirrored): turned(p, *how)
        for quarters in range(4)
        for mirrored in (False, True)
    },
    "oblique directions": lambda p: film(p[:, ::-1].copy(), PatientOrientation=["RA", "FP"]),
    "window over the dark half": lambda p: film(p, WindowCenter=1023, WindowWidth=2047),
    "window over the bright part": lambda p: film(p, WindowCenter=3500, WindowWidth=1200),
    "window of 8 bits": lambda p: film(p, WindowCenter=127, WindowWidth=255),
    "window beyond the values": lambda p: film(p, WindowCenter=30000, WindowWidth=4096),
    "narrow sigmoid": lambda p: film(p, WindowCenter=1000, WindowWidth=400, VOILUTFunction="SIGMOID"),
    "table that clips": lambda p: film(p, VOILUTSequence=[voi_table(np.arange(1500))]),
    "table beyond the values": lambda p: film(p, VOILUTSequence=[voi_table(np.arange(4096), 20000)]),
    "table of zeros": lambda p: film(p, VOILUTSequence=[voi_table(np.zeros(4096))]),
    "empty table": lambda p: film(p, VOILUTSequence=[item(LUTExplanation="NORMAL")]),
    "empty modality table": lambda p: film(p, ModalityLUTSequence=[item(ModalityLUTType="US")]),
    "slope in the functional groups": lambda p: in_groups(
        4095 - p, "PerFrameFunctionalGroupsSequence", PixelValueTransformationSequence={"RescaleSlope": -1}
    ),
    "High Bit 15": lambda p: with_bits(film(p << 4, 16, WindowCenter=2048, WindowWidth=4096), 12, 15),
    "High Bit 15 over junk": lambda p: with_bits(film((p << 4) | (p[::-1] & 15), 16), 12, 15),
    "High Bit that is wrong": lambda p: with_bits(film(p, 16), 12, 15),
    "values past Bits Stored": lambda p: with_bits(film(p + p // 8, 16), 12, 11),
    "16 bits called 12": lambda p: with_bits(film(p << 4, 16), 12, 11),
    "overlay in the top bit": lambda p: with_bits(film(p | marked(0 * p, 0x8000), 16), 12, 11),
    "zeros after the pixels": lambda p: film(p, PixelData=p.tobytes() + bytes(4096)),
}
"""Forms whose header tells the whole truth, or whose pixels show its fault without a model."""
