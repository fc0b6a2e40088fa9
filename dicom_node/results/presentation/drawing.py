"""Drawing a sheet of heat maps: a panel for each map, with a warning above and a legend below, all in the pixels."""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from dicom_node.results.presentation.findings import sided_name
from dicom_node.results.presentation.wording import numbers_of
from dicom_node.results.report import Algorithm, HeatMap, ImageResult

Colour = tuple[int, int, int]

SIDE, SLIDE_SIDE = 448, 1024
"""The longer side of a panel, in pixels."""
MARK = "UNVERIFIED AI OUTPUT. For research only."
_GAP, _BANNER, _TITLE, _LEGEND = 8, 36, 54, 84
"""The space between panels, and the heights of the warning, a panel's title and the legend."""
_TOP = _BANNER + 60
"""Where the panels start. Viewers print their own text and controls over the top of an image."""
_WHITE, _GREY, _AMBER, _RED, _BLUE = (255, 255, 255), (190, 190, 190), (255, 200, 0), (255, 0, 0), (0, 90, 255)
_RAMP = bytes(channel for level in range(256) for channel in (255, min(255, round(1.4 * (255 - level))), 0))
"""The palette of a map's 256 levels, from yellow to red."""
_OPACITY = [round(np.interp(level, (50, 130, 255), (0, 95, 135))) for level in range(256)]
"""How much each level covers the picture. The weakest are not shown."""


def thumbnail(picture: NDArray[np.float32] | NDArray[np.uint8]) -> Image.Image:
    """A picture at the size of a panel, in RGB. It may be grey or RGB, as floats from 0 to 1 or as bytes."""
    step = max(max(picture.shape) // (2 * SIDE), 1)
    sample = picture[::step, ::step]
    if sample.dtype != np.uint8:
        sample = (sample * 255 + 0.5).astype(np.uint8)
    return _fitted(Image.fromarray(sample), SIDE).convert("RGB")


def drawn(algorithm: Algorithm, image: ImageResult) -> Image.Image:
    """The sheet of an image's heat maps. Up to three panels stand in a row, and more in a square."""
    draw_panel = _slide_panel if image.slide else _heat_panel
    draw_legend = _slide_legend if image.slide else _heat_legend
    panels = [draw_panel(heat_map) for heat_map in image.maps]
    across = len(panels) if len(panels) < 4 else math.ceil(math.sqrt(len(panels)))
    width, height = max(panels[0].width, SIDE) + _GAP, _TITLE + panels[0].height + _GAP
    bottom = _TOP + height * math.ceil(len(panels) / across)
    sheet = Image.new("RGB", (width * across + _GAP, bottom + _LEGEND))
    sheet.paste(_AMBER, (0, 0, sheet.width, _BANNER))
    _write(sheet, (_GAP, 6), MARK, 21, (0, 0, 0))
    for index, (heat_map, panel) in enumerate(zip(image.maps, panels, strict=True)):
        left, top = _GAP + width * (index % across), _TOP + height * (index // across)
        frame = f", frame {heat_map.frame}" if heat_map.frame else ""
        finding = heat_map.finding
        _write(sheet, (left, top + 4), f"Flagged: {sided_name(finding)}{frame}", 22, _WHITE, width - _GAP)
        _write(sheet, (left, top + 32), f"Score {finding.score:.3f}, threshold {finding.threshold:.3f}", 16)
        sheet.paste(panel, (left, top + _TITLE))
    draw_legend(sheet, bottom)
    _write(sheet, (_GAP, bottom + 58), f"{algorithm.name} on {numbers_of(image) or 'an image of this study'}", 15)
    return sheet


def _heat_panel(heat_map: HeatMap) -> Image.Image:
    """The picture with the map laid smoothly over it."""
    if heat_map.values is None:
        return heat_map.picture
    levels = Image.fromarray((heat_map.values * 255).astype(np.uint8)).resize(
        heat_map.picture.size, Image.Resampling.BICUBIC
    )
    return _tinted(heat_map.picture.copy(), levels)


def _tinted(picture: Image.Image, levels: Image.Image) -> Image.Image:
    opacity = levels.point(_OPACITY)
    levels.putpalette(_RAMP)
    picture.paste(levels.convert("RGB"), mask=opacity)
    return picture


def _slide_panel(heat_map: HeatMap) -> Image.Image:
    """A slide's overview with its flagged and unread fields. Each is drawn by itself, so that scaling loses none."""
    assert heat_map.flagged is not None
    assert heat_map.values is not None
    picture = _fitted(heat_map.picture, SLIDE_SIDE)
    pen = ImageDraw.Draw(picture, "RGBA")
    cell = np.divide(picture.size, heat_map.values.shape[::-1])
    for colour, chosen in ((_BLUE, heat_map.values < 0), (_RED, heat_map.flagged)):
        for place in np.argwhere(chosen)[:, ::-1]:
            first = (place * cell).astype(int)
            last = np.maximum(((place + 1) * cell).astype(int) - 1, first)
            pen.rectangle([*first, *last], (*colour, 120), colour if cell.min() > 8 else None)
    return picture


def _heat_legend(sheet: Image.Image, top: int) -> None:
    ramp = Image.linear_gradient("L").transpose(Image.Transpose.ROTATE_90).resize((140, 18))
    sheet.paste(_tinted(Image.new("RGB", ramp.size, (128, 128, 128)), ramp), (_GAP, top + 5))
    _write(sheet, (_GAP + 150, top + 4), "Redder: it raised the score more", 17, _WHITE)
    _write(sheet, (_GAP, top + 32), "This shows what swayed the model. It outlines no lesion.", 16, _WHITE)


def _slide_legend(sheet: Image.Image, top: int) -> None:
    for left, colour, meaning in ((_GAP, _RED, "Flagged field"), (170, _BLUE, "Tissue that was NOT READ")):
        sheet.paste(colour, (left, top + 5, left + 18, top + 23))
        _write(sheet, (left + 26, top + 4), meaning, 17, _WHITE)
    _write(sheet, (_GAP, top + 32), "No colour: not flagged, or too little stain to read.", 16, _WHITE)


def _fitted(image: Image.Image, side: int) -> Image.Image:
    width, height = (max(round(length * side / max(image.size)), 1) for length in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR)


def _write(
    sheet: Image.Image, place: tuple[int, int], words: str, size: int, colour: Colour = _GREY, room: int = SLIDE_SIDE
) -> None:
    sheet.paste(colour, place, _lettering(words, size, room))


@lru_cache(256)
def _lettering(words: str, size: int, room: int) -> Image.Image:
    """A line of text as a mask, in smaller letters if it would otherwise be wider than `room`."""
    font = _font(min(size, int(size * room / _font(size).getlength(words))))
    mask = Image.new("L", (math.ceil(font.getlength(words)), math.ceil(1.3 * size)))
    ImageDraw.Draw(mask).text((0, 0), words, 255, font)
    return mask


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
