import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from models.inference.pictures.borders import inside_borders
from models.training.chest.film_cache import through_codec
from tests.support.films import chest

CHEST = (chest()[::2, ::2] / 4095).astype(np.float32)
WIDTHS = st.tuples(*[st.tuples(st.integers(0, 120), st.integers(0, 120))] * 2)


def trimmed(picture):
    return picture[inside_borders(picture)]


@given(st.lists(st.tuples(WIDTHS, st.sampled_from([0, 0.3, 1])), max_size=3))
def test_a_film_gives_the_same_pixels_inside_any_constant_borders(borders):
    picture = CHEST
    for widths, shade in borders:
        picture = np.pad(picture, widths, constant_values=shade)
    assert np.array_equal(trimmed(picture), trimmed(CHEST))


def test_a_border_with_noise_a_codec_or_a_marker_is_cut_too():
    bordered = np.pad(CHEST, 50)
    noisy = bordered + np.random.default_rng(0).normal(0, 0.01, bordered.shape).astype(np.float32)
    lossy = through_codec((bordered * 255).astype(np.uint8), "JPEG", 75) / np.float32(255)
    marked = bordered.copy()
    marked[15:30, 15:28] = 1
    for picture in (noisy, lossy, marked):
        assert np.abs(np.subtract(trimmed(picture).shape, trimmed(CHEST).shape)).max() <= 4


def test_the_tips_of_the_lungs_in_a_white_abdomen_are_kept():
    picture = CHEST.copy()
    picture[-60:] = 1
    picture[-60:-20, 20:28] = 0.2
    assert inside_borders(picture)[0].stop == len(picture) - 20


def test_a_blank_picture_and_a_mark_on_one_stay_whole():
    blank = np.zeros((300, 200), np.float32)
    assert trimmed(blank).shape == blank.shape
    blank[100:120, 100:110] = 1
    assert trimmed(blank).shape == blank.shape
