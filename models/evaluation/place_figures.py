"""Measuring regions and sides against the boxes that readers drew, and deciding which findings get them."""

from collections.abc import Iterable

from models.bundle.manifest import Label, PlaceFigures
from models.data.examples import Example
from models.inference.classifier import Prediction
from models.inference.pictures.places import centre_of, side_at

MIN_BOXES = 4
_REGION_RIGHT = 0.6
_SIDE_RIGHT = 0.9
_MIDLINE_FINDINGS = ("cardiomegaly", "hernia")
"""These have no side worth naming."""


def measure_places(column: int, label: Label, readings: Iterable[tuple[Example, Prediction]]) -> PlaceFigures | None:
    """Over the given films that have a box for the finding. None if there is no such film."""
    films = in_box = sides = right_sides = 0
    for example, verdict in readings:
        boxes = [box for box in example.boxes if box.label == label.name]
        if not (boxes and (place := verdict.place(column))):
            continue
        x, y = centre_of(place.regions[0])
        films += 1
        in_box += any(box.left <= x <= box.right and box.top <= y <= box.bottom for box in boxes)
        if place.side and not verdict.mirrored:
            columns = verdict.frame[1]
            across = (((box.left + box.right) / 2 - columns.start) / (columns.stop - columns.start) for box in boxes)
            sides += 1
            right_sides += place.side in map(side_at, across)
    return PlaceFigures(films=films, in_box=in_box, sides=sides, right_sides=right_sides) if films else None


def with_places(label: Label, measured: PlaceFigures | None) -> Label:
    """With too few boxes to judge by, the label stays as it is."""
    if measured is None or measured.films < MIN_BOXES:
        return label
    placed = measured.in_box >= _REGION_RIGHT * measured.films
    sided = measured.sides >= MIN_BOXES and measured.right_sides >= _SIDE_RIGHT * measured.sides
    return label.model_copy(update={"placed": placed, "sided": sided and label.name not in _MIDLINE_FINDINGS})
