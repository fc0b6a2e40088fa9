import highdicom as hd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate, generate_frames

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.slides.levels import Level, choose_levels, why_not_chosen
from dicom_node.imaging.slides.matrix import Matrix
from tests.support.films import saved
from tests.support.needs import shared_file
from tests.support.slides import ORIGIN, converted, item, level, same_slide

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


@pytest.mark.parametrize(("fragments", "table"), [(1, False), (3, True), (3, False)])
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


TOTAL, NUMBER, OFFSET = "InConcatenationTotalNumber", "InConcatenationNumber", "ConcatenationFrameOffsetNumber"


def without(parts, *keywords):
    for part in parts:
        for keyword in keywords:
            delattr(part, keyword)
    return parts


@pytest.mark.parametrize(
    ("sparse", "unstated"),
    [(False, ()), (False, (TOTAL,)), (True, ()), (True, (TOTAL,)), (True, (TOTAL, NUMBER)), (True, (TOTAL, OFFSET))],
)
@pytest.mark.parametrize("lost", range(3))
def test_a_missing_part_is_never_taken_for_glass(tmp_path, sparse, unstated, lost):
    parts = without(level(255 - PICTURE, 1, sparse=sparse, parts=3), *unstated)
    assert opened(parts, tmp_path).surely_whole
    parts[lost] = parts[lost - 1]  # A part that comes twice does not make up for it.
    with pytest.raises(UnreadableError, match="incomplete"):
        opened(parts, tmp_path)


def test_a_slide_that_leaves_out_its_glass_and_states_no_total_is_not_surely_whole(tmp_path):
    parts = level(PICTURE, 1, (48, 64), sparse=True, parts=3)
    assert opened(parts, tmp_path).surely_whole
    assert not opened(without(parts, TOTAL), tmp_path).surely_whole


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageType": None},
        {"ImageType": ["DERIVED", "PRIMARY"]},
        {"ConcatenationUID": "1.2.3", NUMBER: 1, OFFSET: 0},
        {"ConcatenationUID": "1.2.3", NUMBER: 1, OFFSET: 0, TOTAL: 1},
    ],
)
def test_a_whole_level_is_read_however_little_it_says(tmp_path, tags):
    np.testing.assert_array_equal(opened(level(PICTURE, 1, **tags), tmp_path).cut(0, 0, 250, 333), PICTURE)


@pytest.mark.parametrize("told_by", ["origin", "shared position", "instance number"])
def test_of_an_instance_for_each_focal_plane_the_middle_one_is_read(tmp_path, told_by):
    planes, slide = [], same_slide()
    for depth in (2, 1, 3):
        (plane,) = level(PICTURE if depth == 2 else 255 - PICTURE, 1, **slide)
        if told_by == "origin":
            plane.TotalPixelMatrixOriginSequence[0].ZOffsetInSlideCoordinateSystem = depth
        elif told_by == "shared position":
            position = [item(ZOffsetInSlideCoordinateSystem=depth)]
            plane.SharedFunctionalGroupsSequence[0].PlanePositionSlideSequence = position
        else:
            plane.InstanceNumber = 4 * depth
        planes.append(plane)
    np.testing.assert_array_equal(opened(planes, tmp_path).cut(0, 0, 250, 333), PICTURE)


def test_another_focal_plane_does_not_hide_a_missing_part(tmp_path):
    slide = same_slide()
    whole, cut = (without(level(PICTURE, 1, parts=3, **slide), TOTAL) for _ in range(2))
    with pytest.raises(UnreadableError, match="incomplete"):
        opened([*whole, *cut[:2]], tmp_path)


def test_orthancs_converter_gives_the_picture_and_each_of_its_parts_is_missed(tmp_path):
    picture = np.random.default_rng(0).integers(0, 255, (1200, 1200, 3), np.uint8)
    pyramid = converted(picture, 1, tmp_path, "--compression=none", "--max-size=1")
    parts = [one for one in pyramid if one.TotalPixelMatrixRows == 1200]
    assert len(parts) > 3
    np.testing.assert_array_equal(opened(parts, tmp_path).cut(0, 0, 1200, 1200), picture)
    for lost in range(len(parts)):
        with pytest.raises(UnreadableError, match="incomplete"):
            opened(parts[:lost] + parts[lost + 1 :], tmp_path)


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
        ({"ImageType": "", "SpecimenLabelInImage": "YES"}, UnsupportedError, "label picture"),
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
