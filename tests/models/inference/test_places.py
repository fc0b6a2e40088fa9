"""Regions and sides from attention, boxes as users save them, and which findings get a place."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.bundle.manifest import Label, PlaceFigures
from models.data.examples import Box
from models.data.layouts.boxes import read_boxes
from models.errors import ModelError
from models.evaluation.place_figures import with_places
from models.inference.pictures.places import centre_of, place_of
from models.tasks.chest.labels import VOCABULARY

FRAME = (slice(100, 420), slice(40, 200))
"""Each of 16 x 16 cells is 10 pixels wide and 20 tall."""


def attention(*spots):
    grid = np.full((16, 16), 1e-5, np.float32)
    for row, column, weight in spots:
        grid[row : row + 2, column : column + 2] = weight
    return grid / grid.sum()


@given(st.integers(1, 13), st.integers(1, 13))
def test_a_region_is_centred_on_its_attention_in_pixels_of_the_picture(row, column):
    (region,) = place_of(attention((row, column, 1)), FRAME).regions
    assert centre_of(region) == pytest.approx((40 + 10 * (column + 1), 100 + 20 * (row + 1)))


def test_the_strongest_three_regions_come_in_their_order():
    place = place_of(attention((1, 1, 0.7), (5, 1, 1), (9, 1, 0.8), (13, 1, 0.6), (13, 5, 0.1)), FRAME)
    assert [round(centre_of(region)[1]) for region in place.regions] == [220, 300, 140]


@pytest.mark.parametrize(
    ("spots", "side"),
    [
        ([(9, 2, 1)], "right"),
        ([(9, 12, 1), (3, 11, 0.5)], "left"),
        ([(9, 2, 1), (9, 12, 0.6)], None),
        ([(9, 2, 1), (9, 12, 0.3)], None),
        ([(9, 7, 1)], None),
    ],
)
def test_a_side_is_the_patients_and_is_named_only_if_there_is_one(spots, side):
    assert place_of(attention(*spots), FRAME).side == side


@pytest.mark.parametrize(
    ("name", "counts", "gets"),
    [
        ("mass", (10, 6, 10, 9), (True, True)),
        ("mass", (10, 5, 10, 8), (False, False)),
        ("mass", (3, 3, 3, 3), (False, False)),
        ("mass", (10, 9, 3, 3), (True, False)),
        ("cardiomegaly", (10, 10, 10, 10), (True, False)),
    ],
)
def test_a_finding_gets_only_the_places_that_were_measured_as_good(name, counts, gets):
    measured = PlaceFigures(**dict(zip(PlaceFigures.model_fields, counts, strict=True)))
    label = with_places(Label(name=name, code="1", meaning=name), measured)
    assert (label.placed, label.sided) == gets


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("boxes.csv", "image,label,left,top,width,height\na.png,Infiltration,1.5,2,3,4\n"),
        ("boxes.csv", "\ufeffImage;Label;Left;Top;Width;Height\r\n.\\a.png; infiltration;1,5;2;3;4\r\n;;;;;\r\n"),
        ("BBox_List_2017.csv", "Image Index,Finding Label,Bbox [x,y,w,h],,,\na.png,Infiltrate,1.5,2,3,4,,,\n"),
    ],
)
def test_boxes_as_they_are_saved(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_boxes(tmp_path, VOCABULARY) == {"a.png": [Box("infiltration", 1.5, 2, 4.5, 6)]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.png,Lump,1,2,3,4", "unknown label 'Lump'"),
        ("a.png,Mass,1,2,3,nan", "four numbers"),
        ("a.png,Mass,1.086,2,3,4", "decimals or thousands"),
        ("a,Mass,1,2,0,4", "area"),
    ],
)
def test_a_wrong_box_is_named(tmp_path, row, message):
    (tmp_path / "boxes.csv").write_text(f"image,label,left,top,width,height\n{row}")
    with pytest.raises(ModelError, match=f"line 2: .*{message}"):
        read_boxes(tmp_path, VOCABULARY)
