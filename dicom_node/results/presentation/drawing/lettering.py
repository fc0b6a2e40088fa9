"""Writing on a picture, and the colours of its marks."""

import math
from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

from dicom_node.results.presentation.findings import short_name, sided_name
from dicom_node.results.report import Finding

Colour = tuple[int, int, int]

BLACK, WHITE, GREY, AMBER = (0, 0, 0), (255, 255, 255), (185, 185, 185), (255, 200, 0)
MARK_COLOURS = ((0, 255, 255), (130, 255, 60), (255, 255, 90), (150, 170, 255), (255, 255, 255))
"""The colours of outlines. None is near red or pink, which would hide on blood, mucosa or stained tissue."""
LINE_SPACING = 1.3


def write(picture: Image.Image, place: tuple[int, int], words: str, size: int, colour: Colour = GREY) -> None:
    """Writes one line, with its top left corner at `place`."""
    picture.paste(colour, place, _mask(words, size))


def width_of(words: str, size: int) -> int:
    """How many pixels wide a line is."""
    return _mask(words, size).width


@lru_cache(512)
def wrapped(words: str, size: int, room: int) -> tuple[str, ...]:
    """A text in lines of at most `room` pixels. It breaks inside a word only if that is wider than a line."""
    lines, font = [""], _font(size)
    for word in words.split():
        if font.getlength(longer := f"{lines[-1]} {word}".strip()) <= room:
            lines[-1] = longer
            continue
        if lines[-1]:
            lines.append("")
        for letter in word:
            if font.getlength(lines[-1] + letter) > room:
                lines.append("")
            lines[-1] += letter
    return tuple(lines)


def drawn_name(finding: Finding) -> str:
    """A finding's name with its side. The font has few letters beyond ASCII, so the label stands in for other names."""
    if finding.concept.meaning.isascii():
        return sided_name(finding)
    return sided_name(finding).replace(finding.concept.meaning, short_name(finding.label))


@lru_cache(512)
def _mask(words: str, size: int) -> Image.Image:
    font = _font(size)
    mask = Image.new("L", (math.ceil(font.getlength(words)) + 1, math.ceil(LINE_SPACING * size)))
    ImageDraw.Draw(mask).text((0, 0), words, 255, font)
    return mask


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
