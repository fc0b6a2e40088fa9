"""Checking that all of a slide's level has arrived. A part that has not arrived must not pass for empty glass.

A level can be split into the parts of a concatenation (PS3.3 C.7.6.16). The parts are numbered, but need not say how
many there are.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product

from dicom_node.errors import UnreadableError
from dicom_node.imaging.slides.frames import SlideInstance
from dicom_node.imaging.slides.levels import Level

_INCOMPLETE = "the slide is incomplete: some of its frames have not arrived"
_Tile = tuple[int, int]


def check_whole(level: Level, parts: Sequence[SlideInstance]) -> bool:
    """Return whether the level is certainly whole. Raises `UnreadableError` if a part is certainly missing.

    It is uncertain for a sparse concatenation that leaves out its glass and states no total. Its last parts could be
    missing, and nothing would show it.
    """
    concatenations = defaultdict(list)
    for part in parts:
        concatenations[part.concatenation].append(part)
    certain = [_check_concatenation(level, own) for own in concatenations.values()]
    return all(certain)


def _check_concatenation(level: Level, parts: Sequence[SlideInstance]) -> bool:
    """Do `check_whole` for one concatenation. The instances that are in none are checked together, as if they were."""
    first = parts[0]
    if first.concatenation and _has_gap(parts):
        raise UnreadableError(_INCOMPLETE)
    height, width = first.shape
    down, across = math.ceil(level.rows / height), math.ceil(level.columns / width)
    positions = [position for part in parts for position in part.positions]
    placed = {(round(position.top / height), round(position.left / width)) for position in positions}
    tiles = {(row, column) for row, column in placed if 0 <= row < down and 0 <= column < across}
    if len(tiles) == down * across:
        return True
    end_unknown = first.concatenation and not any(part.total for part in parts)
    if any(part.full for part in parts) or (end_unknown and _breaks_off(tiles, down, across)):
        raise UnreadableError(_INCOMPLETE)
    return not end_unknown


def _has_gap(parts: Sequence[SlideInstance]) -> bool:
    """Whether the parts' numbers, frame offsets or total show that one is missing. A part may have come twice."""
    numbers = sorted({part.number for part in parts if part.number is not None})
    spans = sorted({(part.offset, part.offset + part.count) for part in parts if part.offset is not None})
    if numbers and (numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers)):
        return True
    if spans and (spans[0][0] > 1 or any(start > end for (_, end), (start, _) in pairwise(spans))):
        return True
    distinct_parts = numbers or spans or parts
    stated_total = max(part.total or 0 for part in parts)
    return len(distinct_parts) < stated_total


def _breaks_off(tiles: set[_Tile], down: int, across: int) -> bool:
    """Whether the tiles fill the level from one corner with no hole.

    That is what is left when a writer stores every tile, glass too, and the last parts are missing.
    """
    for row_step, column_step in product((-1, 1), repeat=2):
        behind = {(row + row_step, column) for row, column in tiles}
        behind |= {(row, column + column_step) for row, column in tiles}
        if not any(0 <= row < down and 0 <= column < across for row, column in behind - tiles):
            return True
    return False
