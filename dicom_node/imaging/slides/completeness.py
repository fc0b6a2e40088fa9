"""Whether all of a level has arrived. A part that has not must not pass for empty glass.

The parts of a concatenation are numbered, but need not say how many there are.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product

from dicom_node.errors import UnreadableError
from dicom_node.imaging.slides.frames import Frames
from dicom_node.imaging.slides.levels import Level

_INCOMPLETE = "the slide is incomplete: some of its frames have not arrived"
_Tile = tuple[int, int]


def check_whole(level: Level, parts: Sequence[Frames]) -> bool:
    """Raises UnreadableError if a part is missing. Returns False if the last ones could be, and nothing would show it.

    That is so for a sparse concatenation that leaves out its glass and states no total.
    """
    concatenations = defaultdict(list)
    for part in parts:
        concatenations[part.concatenation].append(part)
    certain = [_check_concatenation(level, own) for own in concatenations.values()]
    return all(certain)


def _check_concatenation(level: Level, parts: Sequence[Frames]) -> bool:
    """Instances that are in no concatenation come as one too."""
    first = parts[0]
    if first.concatenation and _has_gap(parts):
        raise UnreadableError(_INCOMPLETE)
    height, width = first.shape
    down, across = math.ceil(level.rows / height), math.ceil(level.columns / width)
    placed = {(round(place.top / height), round(place.left / width)) for part in parts for place in part.places}
    tiles = {(row, column) for row, column in placed if 0 <= row < down and 0 <= column < across}
    if len(tiles) == down * across:
        return True
    end_unknown = first.concatenation and not any(part.total for part in parts)
    if any(part.full for part in parts) or (end_unknown and _breaks_off(tiles, down, across)):
        raise UnreadableError(_INCOMPLETE)
    return not end_unknown


def _has_gap(parts: Sequence[Frames]) -> bool:
    """By the parts' numbers, their total or their frame offsets, whichever they state. A part may have come twice."""
    numbers = sorted({part.number for part in parts if part.number is not None})
    spans = sorted({(part.offset, part.offset + part.count) for part in parts if part.offset is not None})
    if numbers and (numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers)):
        return True
    if spans and (spans[0][0] > 1 or any(start > end for (_, end), (start, _) in pairwise(spans))):
        return True
    return (len(numbers) or len(spans) or len(parts)) < max(part.total or 0 for part in parts)


def _breaks_off(tiles: set[_Tile], down: int, across: int) -> bool:
    """Whether the tiles spread from a corner with no hole, as where every tile is written and the end is missing."""
    for row_step, column_step in product((-1, 1), repeat=2):
        behind = {(row + row_step, column) for row, column in tiles}
        behind |= {(row, column + column_step) for row, column in tiles}
        if not any(0 <= row < down and 0 <= column < across for row, column in behind - tiles):
            return True
    return False
