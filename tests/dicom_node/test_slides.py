import highdicom as hd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate, generate_frames

from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.header import Header
from dicom_node.slides.levels import Level, choose_levels, why_not_chosen
from dicom_node.slides.matrix import Matrix
from tests.support.films import saved
from tests.support.needs import shared_file
from tests.support.slides import ORIGIN, item, level

PICTURE = np.random.default_rng(0).integers(0, 255, (250, 333, 3), np.uint8)
PICTURE[:100, 120:260] = 255


def opened(instances, folder):
    paths = [saved(one, folder) for one in instances]
    (only,) = {Level.read(Header.read(path), path) for path in paths}
    return Matrix(only, paths)


@settings(max_examples=25)
@given(
    st.sampled_from([uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.JPEG2000Lossless]),
    st.tuples(st.integers(40, 130), st.integers(40, 130)),
    st.booleans(),
    st.integers(1, 2),
    st.tuples(st.integers(0, 249), st.integers(0, 332), st.integers(1, 250), st.integers(1, 333)),
)
def test_any_rectangle_of_any_layout_is_the_picture(tmp_path_factory, syntax, tile, sparse, parts, box):
    matrix = opened(level(PICTURE, 1, tile, syntax, sparse, parts)[::-1], tmp_path_factory.mktemp("slide"))
    top, left, height, width = box
    expected = PICTURE[top : top + height, left : left + width]
    np.testing.assert_array_equal(matrix.cut(top, left, *expected.shape[:2]), expected)


@pytest.mark.parametrize(("fragments", "table"), [(1, False), (3, True)])
def test_frames_are_found_with_or_without_an_offset_table(tmp_path, fragments, table):
    (slide,) = level(PICTURE, 1, syntax=uid.JPEG2000Lossless)
    slide.PixelData = encapsulate(list(generate_frames(slide.PixelData)), fragments, has_bot=table)
    np.testing.assert_array_equal(opened([slide], tmp_path).cut(0, 0, 250, 333), PICTURE)


def test_the_middle_plane_of_the_first_optical_path_is_read(tmp_path):
    (slide,), (other,) = level(PICTURE, 1), level(255 - PICTURE, 1)
    slide.PixelData = other.PixelData + slide.PixelData + other.PixelData * 4
    slide.NumberOfFrames *= 6
    slide.TotalPixelMatrixFocalPlanes = 3
    slide.OpticalPathSequence = [item(OpticalPathIdentifier=name) for name in "21"]
    np.testing.assert_array_equal(opened([slide], tmp_path).cut(0, 0, 250, 333), PICTURE)


@pytest.mark.parametrize("name", ["camelyon-j2k.dcm", "camelyon-jpeg.dcm", "tiny.dcm"])
def test_real_slides_give_the_pixels_that_pydicom_gives(name):
    path = shared_file(f"dicom/slides/{name}")
    found = Level.read(Header.read(path), path)
    slide = dcmread(path)
    across = -(-found.columns // slide.Columns)
    expected = np.vstack(
        [np.hstack(row) for row in slide.pixel_array.reshape(-1, across, slide.Rows, slide.Columns, 3)]
    )
    expected = expected[: found.rows, : found.columns].astype(int)
    assert np.abs(Matrix(found, [path]).cut(0, 0, found.rows, found.columns) - expected).mean() < 0.5


def test_slide_coordinates_are_those_that_highdicom_gives():
    path = shared_file("dicom/slides/tiny.dcm")
    found = Level.read(Header.read(path), path)
    where = hd.spatial.ImageToReferenceTransformer.for_image(dcmread(path), for_total_pixel_matrix=True)
    np.testing.assert_allclose(found.outline(3, 7, 20, 40)[2], where(np.array([[40.0, 20.0]]))[0, :2], atol=1e-9)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("lost", range(3))
def test_a_missing_part_is_never_taken_for_glass(tmp_path, sparse, lost):
    parts = level(PICTURE, 1, sparse=sparse, parts=3)
    del parts[lost]
    with pytest.raises(UnreadableError, match="incomplete"):
        opened(parts, tmp_path)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
def test_a_file_that_is_cut_short_fails(tmp_path, syntax):
    path = saved(*level(PICTURE, 1, syntax=syntax), tmp_path)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(UnreadableError, match="cut short"):
        Matrix(Level.read(Header.read(path), path), [path])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"NumberOfFrames": 2_000_000}, UnreadableError, "limit of 1,000,000 frames"),
        ({"Rows": 60_000, "Columns": 60_000}, UnreadableError, "limit of 16,777,216 pixels"),
        ({"NumberOfFrames": 8}, UnreadableError, "states 8 frames, and holds 9"),
        ({"TotalPixelMatrixRows": 90}, UnreadableError, "more frames than its size"),
        ({"SharedFunctionalGroupsSequence": []}, UnreadableError, "does not state"),
        ({"ImageOrientationSlide": [0] * 6}, UnreadableError, "does not state"),
        ({"SamplesPerPixel": 1}, UnsupportedError, "not in colour"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LABEL"]}, UnsupportedError, "label picture"),
    ],
)
def test_what_is_never_read(tmp_path, change, error, message):
    (slide,) = level(PICTURE, 1)
    slide.update(change)
    with pytest.raises(error, match=message):
        opened([slide], tmp_path)


def at(microns, slide="a", origin=ORIGIN, millimetres=8):
    side = round(millimetres * 1000 / microns)
    return Level((slide,), side, side, (microns / 1000,) * 2, origin, (0, -1, 0, -1, 0, 0))


@pytest.mark.parametrize(
    ("levels", "chosen"),
    [
        ([at(0.25), at(0.5), at(1), at(2), at(4)], [at(1)]),
        ([at(0.4), at(1.6)], [at(0.4)]),
        ([at(1.6), at(6.4)], [at(1.6)]),
        ([at(0.1), at(2), at(29)], []),
        ([at(1), at(0.5, "b")], [at(1), at(0.5, "b")]),
        ([at(1), at(0.5, origin=(10, 10))], [at(1), at(0.5, origin=(10, 10))]),
    ],
)
def test_the_choice_of_levels(levels, chosen):
    assert choose_levels(levels, 1.2) == chosen


def test_an_area_that_only_a_coarse_level_shows_is_said_to_be_unread():
    assert "another level" in why_not_chosen(at(4), [at(1)], 1.2)
    assert "no level of 0.15 to 1.80" in why_not_chosen(at(4, millimetres=20), [at(1)], 1.2)
