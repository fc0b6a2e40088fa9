"""Reading bounding boxes, from `boxes.csv` beside a source's images or from the table that NIH publishes."""

import re
from collections import defaultdict
from importlib.resources.abc import Traversable

from models.data.examples import Box, Vocabulary
from models.data.layouts.tables import image_path, rows, word
from models.errors import ModelError

_COLUMNS = {
    "boxes.csv": ("image", "label", "left", "top", "width", "height"),
    "BBox_List_2017.csv": ("image_index", "finding_label", "bbox_[x", "y", "w", "h]"),
}
_NIH_SPELLINGS = {"infiltrate": "infiltration"}


def read_boxes(root: Traversable, vocabulary: Vocabulary) -> dict[str, list[Box]]:
    """Return the boxes of each image, keyed by the name that the table of labels gives the image."""
    boxes = defaultdict(list)
    for name, columns in _COLUMNS.items():
        if not (root / name).is_file():
            continue
        for where, cells in rows(root / name, columns):
            image, written, *numbers = (cells[column] for column in columns)
            spelling = word(written)
            label = vocabulary.get(_NIH_SPELLINGS.get(spelling, spelling))
            if not label:
                raise ModelError(f"{where}: unknown label {written!r}; use {', '.join(vocabulary)}")
            boxes[image_path(image)].append(_box(where, label, numbers))
    return boxes


def _box(where: str, label: str, numbers: list[str]) -> Box:
    for number in numbers:
        if not re.fullmatch(r"-?\d+([.,]\d*)?", number):
            raise ModelError(f"{where}: a box is four numbers of pixels, and {number!r} is none")
        if re.fullmatch(r"[1-9][.,]\d{3}", number):
            raise ModelError(f"{where}: {number} could have decimals or thousands: write it as a whole number")
    left, top, width, height = (float(number.replace(",", ".")) for number in numbers)
    if not (width > 0 and height > 0):
        raise ModelError(f"{where}: the box has no area")
    return Box(label, left, top, left + width, top + height)
