"""Measuring a model's regions and sides against boxes that people drew, and deciding which findings may show them."""

from collections.abc import Iterable

from models.bundle.manifest import Label, PlaceFigures
from models.data.examples import Example
from models.inference.classifier import Prediction
from models.inference.pictures.places import centre_of, side_at

MIN_BOXES = 4
"""The fewest films with a box on which a finding's places are judged."""
_REGION_RIGHT = 0.6
"""Regions are shown if the first one's centre is in a box on at least this share of the films."""
_SIDE_RIGHT = 0.9
"""A side is named if at least this share of the named sides is right."""
_MIDLINE_FINDINGS = ("cardiomegaly", "hernia")
"""Findings for which a side is never named."""


def measure_places(column: int, label: Label, readings: Iterable[tuple[Example, Prediction]]) -> PlaceFigures | None:
    """Count the right regions and sides on the films that have a box for the finding. None if no film has one."""
    films = in_box = sides = right_sides = 0
    for example, prediction in readings:
        boxes = [box for box in example.boxes if box.label == label.name]
        if not boxes:
            continue
        place = prediction.place(column)
        if place is None:
            continue
        x, y = centre_of(place.regions[0])
        films += 1
        if any(box.left <= x <= box.right and box.top <= y <= box.bottom for box in boxes):
            in_box += 1
        if place.side and not prediction.mirrored:
            columns = prediction.crop[1]
            across = (((box.left + box.right) / 2 - columns.start) / (columns.stop - columns.start) for box in boxes)
            sides += 1
            if place.side in map(side_at, across):
                right_sides += 1
    return PlaceFigures(films=films, in_box=in_box, sides=sides, right_sides=right_sides) if films else None


def with_places(label: Label, measured: PlaceFigures | None) -> Label:
    """Return the label with `placed` and `sided` set from what was measured. With too few boxes it is unchanged."""
    if measured is None or measured.films < MIN_BOXES:
        return label
    placed = measured.in_box >= _REGION_RIGHT * measured.films
    sided = measured.sides >= MIN_BOXES and measured.right_sides >= _SIDE_RIGHT * measured.sides
    return label.model_copy(update={"placed": placed, "sided": sided and label.name not in _MIDLINE_FINDINGS})
