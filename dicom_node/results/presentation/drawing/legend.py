"""The legend of a summary picture: a warning, each flagged finding with a bar for its score, and a few notes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from PIL import Image

from dicom_node.results.presentation.drawing.lettering import (
    AMBER,
    BLACK,
    GREY,
    LINE_SPACING,
    WHITE,
    Colour,
    drawn_name,
    wrapped,
    write,
)
from dicom_node.results.presentation.drawing.panels import LARGE, Colours
from dicom_node.results.presentation.findings import rounded_scores
from dicom_node.results.report import Finding

Note = tuple[str, Colour]
"""A sentence under the findings, with its colour."""

WIDTH = 440
MARK = "UNVERIFIED AI. Research only."
_MARGIN, _BANNER, _BAR = 20, 48, 16
_ROOM = WIDTH - 2 * _MARGIN
_PAPER, _TRACK = (24, 24, 24), (75, 75, 75)


def legend(findings: Sequence[Finding], colours: Colours, notes: Sequence[Note], height: int) -> Image.Image:
    """The legend, at least `height` pixels high. A finding with no colour is one that is not marked on the image.

    If the findings do not fit, they lose their small print. If they still do not, the last ones are only counted.
    """
    footer = _Column()
    for words, colour in notes:
        footer.paragraph(words, 19, colour)
        footer.top += 6
    room = LARGE - footer.top - _MARGIN
    column = _entries(findings, colours, room, brief=False)
    if column.left_out:
        column = _entries(findings, colours, room, brief=True)
    if column.left_out:
        column.paragraph(f"{column.left_out} more flagged: see the report", 24, AMBER)
    sheet = Image.new("RGB", (WIDTH, max(height, column.top + footer.top + _MARGIN)), _PAPER)
    sheet.paste(AMBER, (0, 0, WIDTH, _BANNER))
    write(sheet, (_MARGIN, 7), MARK, 26, BLACK)
    column.draw(sheet, 0)
    footer.draw(sheet, sheet.height - footer.top - _MARGIN // 2)
    return sheet


@dataclass
class _Column:
    """Lines and bars from top to bottom. They are laid out first, and drawn once the legend's height is known."""

    top: int = 0
    left_out: int = 0
    lines: list[tuple[int, str, int, Colour]] = field(default_factory=list)
    bars: list[tuple[int, Finding, Colour]] = field(default_factory=list)

    def paragraph(self, words: str, size: int, colour: Colour) -> None:
        for line in wrapped(words, size, _ROOM):
            self.lines.append((self.top, line, size, colour))
            self.top += math.ceil(LINE_SPACING * size)

    def bar(self, finding: Finding, colour: Colour) -> None:
        self.bars.append((self.top + 6, finding, colour))
        self.top += _BAR + 14

    def draw(self, sheet: Image.Image, offset: int) -> None:
        for top, line, size, colour in self.lines:
            write(sheet, (_MARGIN, offset + top), line, size, colour)
        for top, finding, colour in self.bars:
            _draw_bar(sheet, offset + top, finding, colour)


def _entries(findings: Sequence[Finding], colours: Colours, room: int, brief: bool) -> _Column:
    """As many findings as fit in `room` pixels."""
    column = _Column(top=_BANNER + _MARGIN)
    for number, finding in enumerate(findings):
        if number and column.top > room - (110 if brief else 170):
            column.left_out = len(findings) - number
            break
        colour = colours.get(finding.label)
        column.paragraph(drawn_name(finding), 26 if brief else 32, colour or WHITE)
        column.bar(finding, colour or GREY)
        if not brief:
            score, threshold = rounded_scores(finding)
            column.paragraph(f"Score {score}, flagged from {threshold}", 20, GREY)
            column.paragraph(_how_often(finding), 20, WHITE)
            if colour is None:
                column.paragraph("Not marked: its place is not known", 20, GREY)
        column.top += 6 if brief else 22
    return column


def _how_often(finding: Finding) -> str:
    tested = finding.tested
    if tested is None:
        return "How often correct: not measured here"
    return f"Correct in {tested.share:.0%} of test flags" + (f" on {tested.unit}" if tested.unit else "")


def _draw_bar(sheet: Image.Image, top: int, finding: Finding, colour: Colour) -> None:
    """A bar from 0 to 1 that is filled up to the score, with a tick at the threshold."""

    def across(value: float) -> int:
        return _MARGIN + round(_ROOM * min(max(value, 0), 1))

    sheet.paste(_TRACK, (_MARGIN, top, across(1), top + _BAR))
    sheet.paste(colour, (_MARGIN, top, across(finding.score), top + _BAR))
    tick = across(finding.threshold or 0)
    sheet.paste(BLACK, (tick - 3, top, tick + 3, top + _BAR))
    sheet.paste(WHITE, (tick - 1, top - 5, tick + 1, top + _BAR + 5))
