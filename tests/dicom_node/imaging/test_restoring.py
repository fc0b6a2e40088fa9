"""A film as its header describes it: cut to its shutter, upright, and with no hint that ruins it."""

from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicom_node.errors import UnreadableError
from dicom_node.imaging.films.restoring import restore
from tests.dicom_node.imaging.test_pixels import SAME_PICTURE
from tests.support import hospital_films as forms
from tests.support.films import chest, encoded, film

PIXELS = chest()[::4, ::4].copy()
EXPECTED = (PIXELS - PIXELS.min()) / np.ptp(PIXELS)


def renderings(dataset):
    return list(restore(BytesIO(encoded(dataset))))


def restored(dataset):
    return renderings(dataset)[0]


@pytest.mark.parametrize("form", forms.SAME_FILM)
def test_every_form_of_a_film_gives_its_plain_picture(form):
    np.testing.assert_allclose(restored(forms.SAME_FILM[form](PIXELS)).picture, EXPECTED, atol=0.001)


@pytest.mark.parametrize("form", SAME_PICTURE)
def test_every_grey_scale_form_still_does(form):
    np.testing.assert_allclose(restored(SAME_PICTURE[form]()).picture, EXPECTED, atol=0.006)


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("polygonal shutter", "cut to its polygonal shutter"),
        ("1 quarter turns", "put upright"),
        ("window over the dark half", "window 1023/2047 was left out, as it flattens"),
        ("empty table", "VOI table 1 was left out, as it is empty"),
        ("High Bit 15", "up to High Bit 15"),
        ("values past Bits Stored", "run past Bits Stored"),
    ],
)
def test_each_choice_is_recorded(form, step):
    (recorded,) = restored(forms.SAME_FILM[form](PIXELS)).steps
    assert step in recorded


def test_a_sound_window_is_applied_wherever_it_is_stated():
    window = {"WindowCenter": 2200, "WindowWidth": 4000}
    grouped = forms.in_groups(PIXELS, "SharedFunctionalGroupsSequence", FrameVOILUTSequence=window)
    for dataset in (film(PIXELS, **window), grouped, film(PIXELS, VOILUTSequence=[forms.item()], **window)):
        result = restored(dataset)
        assert result.window == "window 2200/4000"
        assert not result.picture[PIXELS <= 200].any()


def test_a_round_shutter_blacks_out_the_corners():
    shutter = {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [61, 58], "RadiusOfCircularShutter": 50}
    picture = restored(film(PIXELS | 2048, **shutter)).picture
    assert picture.shape == (101, 101)
    assert not picture[:12, :12].any()
    assert picture[40:60, 40:60].all()


def test_anatomy_that_has_the_padding_value_stays():
    pixels = PIXELS.copy()
    pixels[50:60, 50:60] = 4095
    dataset = forms.with_vr(film(np.pad(pixels, 5, constant_values=4095)), "PixelPaddingValue", "US", 4095)
    assert (restored(dataset).picture[50:60, 50:60] == 1).all()


@pytest.mark.parametrize(("base", "shade"), [(0, 65535), (0, 16383), (40000, 0)])
def test_a_marker_far_outside_the_anatomy_is_like_one_at_its_end(base, shade):
    near = base + (PIXELS.max() if shade else PIXELS.min())
    far, plain = (restored(film(forms.marked(PIXELS + base, value), 16)).picture for value in (shade, near))
    np.testing.assert_allclose(far, plain, atol=0.01)


@pytest.mark.parametrize(
    "tags", [{"ImagerPixelSpacing": [0.8, 0.4]}, {"PixelSpacing": [0.2, 0.1]}, {"PixelAspectRatio": [2, 1]}]
)
def test_oblong_pixels_are_made_square(tags):
    assert np.abs(restored(forms.widened(PIXELS, **tags)).picture - EXPECTED).mean() < 0.01


def test_a_doubtful_tag_is_also_tried_the_other_way():
    assert len(renderings(film(PIXELS, PatientOrientation=["L", "F"], PresentationLUTShape="IDENTITY"))) == 1
    for doubtful in ({"PresentationLUTShape": "INVERSE"}, {"PatientOrientation": ["L", "H"]}):
        by_the_tag, without = renderings(film(PIXELS, **doubtful))
        assert np.abs(by_the_tag.picture - EXPECTED).mean() > 0.1
        np.testing.assert_allclose(without.picture, EXPECTED, atol=0.001)


def test_surplus_pixels_that_are_not_zeros_are_refused():
    with pytest.raises(UnreadableError, match="longer"):
        restored(film(PIXELS, Rows=len(PIXELS) - 30))


@given(st.integers(0, 3), st.booleans(), st.integers(0, 80), st.integers(0, 80), st.integers(1, 30), st.integers(0, 9))
def test_a_rectangle_of_the_picture_is_found_again_in_the_stored_image(quarters, mirrored, left, top, size, border):
    pixels = PIXELS // 2 + 1
    pixels[top : top + size, left : left + size + 3] = 3000
    dataset = forms.turned(np.pad(pixels, ((border, 0), (3, 2 * border))), quarters, mirrored)
    result = restored(forms.with_vr(dataset, "PixelPaddingValue", "US", 0))
    rows, columns = np.nonzero(dataset.pixel_array == 3000)
    expected = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    assert result.stored((left, top, left + size + 3, top + size)) == expected
