"""The part of a summary picture that shows the image: a film, a slide, or a colour picture beside its marked copy."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from dicom_node.results.presentation.drawing.lettering import BLACK, GREY, WHITE, Colour, drawn_name, width_of, write
from dicom_node.results.report import HeatMap

Colours = Mapping[str, Colour]
"""The colour of each marked finding, by its label."""
Box = tuple[int, int, int, int]

LARGE, PAIRED = 1000, 600
"""The longer side of a film or a slide, and that of each picture of a pair, in pixels."""
NOT_READ_COLOUR = (0, 90, 255)
SHOWN_FRAMES = 4
"""The most frames of a recording that are shown: one large, and a row of small ones."""
_GAP, _CAPTION, _CONTOUR = 8, 40, 4
_LABEL_SIZE, _LABEL_HEIGHT = 22, 30


def thumbnail(picture: NDArray[np.float32] | NDArray[np.uint8]) -> Image.Image:
    """A picture at the size of its panel. It may be grey or RGB, as floats from 0 to 1 or as bytes."""
    side = LARGE if picture.ndim == 2 else PAIRED
    step = max(round(max(picture.shape) / (1.3 * side)), 1)  # Skipping pixels is far quicker than averaging them.
    sample = picture[::step, ::step]
    if sample.dtype != np.uint8:
        sample = np.multiply(sample, 255.99, out=np.empty(sample.shape, np.uint8), casting="unsafe")
    return _fitted(Image.fromarray(sample), side)


def film_panel(maps: Sequence[HeatMap], colours: Colours) -> Image.Image:
    """A grey image with a thin, labelled outline around each region. Nothing is laid over the inside of a region."""
    panel = maps[0].picture.convert("RGB")
    pen = ImageDraw.Draw(panel)
    outlines = [(one.finding, _in_pixels(shares, panel)) for one in maps for shares in one.outlines]
    for finding, (left, top, right, bottom) in reversed(outlines):
        pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline=BLACK, width=5)
        pen.rectangle((left, top, right, bottom), outline=colours[finding.label], width=3)
    labels: list[Box] = []
    for finding, box in outlines:
        name = drawn_name(finding)
        labels.append(_label_box(box, width_of(name, _LABEL_SIZE) + _GAP, panel, labels, [one for _, one in outlines]))
        panel.paste(colours[finding.label], labels[-1])
        write(panel, (labels[-1][0] + _GAP // 2, labels[-1][1] + 1), name, _LABEL_SIZE, BLACK)
    return panel


def paired_panels(maps: Sequence[HeatMap], colours: Colours) -> Image.Image:
    """Each colour picture clean, beside a copy with contours. Of a recording, the first frame of `maps` is large."""
    by_frame = defaultdict(list)
    for heat_map in maps:
        by_frame[heat_map.frame].append(heat_map)
    first, *others = by_frame.values()
    large = _pair(first, colours, PAIRED)
    if not others:
        return large
    pitch = (2 * PAIRED + 4 * _GAP) // (SHOWN_FRAMES - 1)
    small = [_pair(frame, colours, (pitch - 4 * _GAP) // 2) for frame in others]
    sheet = Image.new("RGB", (2 * PAIRED + _GAP, large.height + _GAP + small[0].height))
    sheet.paste(large)
    for number, pair in enumerate(small):
        sheet.paste(pair, (number * pitch, large.height + _GAP))
    return sheet


def slide_panel(heat_map: HeatMap, colours: Colours) -> Image.Image:
    """A slide's overview, with a line around its flagged fields and a tint over the tissue that was not read."""
    assert heat_map.flagged is not None
    assert heat_map.values is not None
    panel = _fitted(heat_map.picture, LARGE).convert("RGB")
    unread = _field_mask(heat_map.values < 0, panel)
    panel.paste(NOT_READ_COLOUR, mask=Image.fromarray(unread * np.uint8(130)))
    _draw_contour(panel, _field_mask(heat_map.flagged, panel), colours[heat_map.finding.label])
    return panel


def _pair(maps: Sequence[HeatMap], colours: Colours, side: int) -> Image.Image:
    """One picture twice, each copy under a caption. With nothing to mark, there is only the clean one."""
    clean, frame = _fitted(maps[0].picture, side).convert("RGB"), maps[0].frame
    copies = [(f"Frame {frame}" if frame else "As received", clean)]
    if marks := [(colours[one.finding.label], one.values) for one in maps if one.values is not None]:
        marked = clean.copy()
        for colour, values in reversed(marks):
            levels = Image.fromarray(values.astype(np.float32)).resize(marked.size, Image.Resampling.BICUBIC)
            _draw_contour(marked, np.asarray(levels) >= _contour_level(values), colour)
        copies.append(("Where the model looked" if side == PAIRED else "", marked))
    sheet = Image.new("RGB", (len(copies) * (clean.width + _GAP) - _GAP, _CAPTION + clean.height))
    for number, (caption, copy) in enumerate(copies):
        left = number * (clean.width + _GAP)
        write(sheet, (left, 5), caption, 24, GREY if number else WHITE)
        sheet.paste(copy, (left, _CAPTION))
    return sheet


def _contour_level(values: NDArray[np.floating]) -> float:
    """Half of a heat map's peak. If one cell towers over the rest, a lower level that takes in an eighth of the map."""
    return float(np.clip(np.quantile(values, 7 / 8), 0.1, 0.5))


def _draw_contour(panel: Image.Image, inside: NDArray[np.bool_], colour: Colour) -> None:
    """Draws a line with a dark edge around an area. It runs outside the area, but for where that meets the border."""
    inside = inside.copy()
    for view in (inside, inside[::-1], inside.T, inside.T[::-1]):  # Make room for the line at each border.
        if len(view) > 2 * _CONTOUR:
            view[_CONTOUR] |= view[:_CONTOUR].any(axis=0)
            view[:_CONTOUR] = False
    near = _grown(inside, 1)
    line = _grown(near, _CONTOUR - 1)
    panel.paste(BLACK, mask=Image.fromarray(_grown(line, 1) & ~inside))
    panel.paste(colour, mask=Image.fromarray(line & ~near))


def _grown(area: NDArray[np.bool_], pixels: int) -> NDArray[np.bool_]:
    """An area with so many pixels added on every side."""
    grown = area.copy()
    for _ in range(pixels):
        for view in (grown, grown.T):
            view[1:] |= view[:-1].copy()
            view[:-1] |= view[1:].copy()
    return grown


def _field_mask(fields: NDArray[np.bool_], panel: Image.Image) -> NDArray[np.bool_]:
    """The pixels of the chosen fields of a slide. Each field gets at least one, so that scaling loses none."""
    mask = np.array(Image.fromarray(fields).resize(panel.size, Image.Resampling.NEAREST))
    rows, columns = ((np.argwhere(fields) + 0.5) / fields.shape * mask.shape).astype(int).T
    mask[rows, columns] = True
    return mask


def _in_pixels(shares: Sequence[float], panel: Image.Image) -> Box:
    left, top, right, bottom = np.rint(np.multiply(shares, np.tile(np.subtract(panel.size, 1), 2))).astype(int).tolist()
    return left, top, right, bottom


def _label_box(outline: Box, width: int, panel: Image.Image, labels: Sequence[Box], outlines: Sequence[Box]) -> Box:
    """Where an outline's label goes: over no other label, next to its own outline, and over few other regions."""
    left = max(min(outline[0], panel.width - width), 0)
    above, below = outline[1] - _LABEL_HEIGHT, outline[3] + 1
    steps = range(0, (len(labels) + 1) * _LABEL_HEIGHT, _LABEL_HEIGHT)
    tops = [(step, top) for step in steps for top in (above - step, below + step)]
    tops += [(step, outline[1] + step) for step in steps]  # Inside, for a region that reaches both borders.

    def cost(box: Box, step: int) -> tuple[int, ...]:
        is_cut = box[1] < 0 or box[3] > panel.height
        return is_cut, sum(_overlap(box, one) for one in labels), step, sum(_overlap(box, one) for one in outlines)

    boxes = [((left, top, left + width, top + _LABEL_HEIGHT), step) for step, top in tops]
    return min(boxes, key=lambda candidate: cost(*candidate))[0]


def _overlap(first: Box, second: Box) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


def _fitted(image: Image.Image, side: int) -> Image.Image:
    width, height = (max(round(length * side / max(image.size)), 1) for length in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR)
