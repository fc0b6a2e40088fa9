"""The summary picture: what it leaves untouched, what it marks, and how it is compressed."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread, uid

from dicom_node.results.build import build_objects
from dicom_node.results.document import to_json
from dicom_node.results.objects.captures import captures
from dicom_node.results.presentation.drawing import drawn, thumbnail
from dicom_node.results.presentation.drawing.legend import WIDTH
from dicom_node.results.presentation.drawing.lettering import MARK_COLOURS
from dicom_node.results.recasting import uncompressed
from dicom_node.results.report import FrameEvent, HeatMap, ImageResult, Report, Slide, Timeline, Track
from tests.support.code_pages import CODE_PAGES, written_in
from tests.support.films import chest, film, header_of
from tests.support.reports import ALGORITHM, finding

FILM = thumbnail(chest() / 4095)
PEAK = np.pad(np.ones((2, 2), np.float32), 3)
BLOOD = thumbnail(np.full((224, 224, 3), (150, 10, 10), np.uint8))


def report_of(*maps, tags=None, **fields):
    findings = list({one.finding.label: one.finding for one in maps}.values())
    return Report(ALGORITHM, [ImageResult(header_of(film(**tags or {})), "done", None, findings, maps=maps, **fields)])


def parts(report):
    """The pixels left of the legend, and the legend's."""
    sheet = np.asarray(drawn(report, report.images[0]))
    return sheet[:, :-WIDTH], sheet[:, -WIDTH:]


def coloured(pixels, number=0):
    return (pixels == MARK_COLOURS[number]).all(axis=2)


def test_a_finding_with_no_place_leaves_the_film_untouched_even_if_it_has_a_heat_map():
    shown, _ = parts(report_of(HeatMap(finding("pneumothorax"), FILM, PEAK)))
    assert max(FILM.size) == 1000
    np.testing.assert_array_equal(shown[:, : FILM.width], FILM.convert("RGB"))


def test_a_region_gets_a_labelled_outline_and_its_inside_is_untouched():
    shown, _ = parts(report_of(HeatMap(finding("effusion"), FILM, PEAK, outlines=[(0.1, 0.5, 0.6, 0.75)])))
    rows, columns = np.nonzero(coloured(shown))
    left, right = 0.1 * FILM.width, 0.6 * FILM.width
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx([left, 470, right, 750], abs=2)
    inside = np.s_[506:744, round(left) + 6 : round(right) - 6]
    np.testing.assert_array_equal(shown[inside], np.asarray(FILM.convert("RGB"))[inside])


@pytest.mark.parametrize("outline", [(0.2, 0.4, 0.5, 0.6), (0.9, 0.0, 1.0, 0.1), (0.0, 0.0, 1.0, 1.0)])
def test_the_labels_of_findings_in_one_place_can_all_be_read(outline):
    shown, _ = parts(report_of(*(HeatMap(finding(f"label{n}"), FILM, None, outlines=[outline]) for n in range(4))))
    assert min(coloured(shown, number).sum() for number in range(4)) > 1200


def test_a_bar_is_as_long_as_its_score():
    def length(score):
        _, legend = parts(report_of(HeatMap(finding("effusion", score), FILM, None, outlines=[(0, 0, 1, 1)])))
        return np.nonzero(coloured(legend)[118:126])[1].max()

    assert length(0.9) - length(0.6) == pytest.approx(length(0.6) - length(0.3), abs=1)
    assert length(0.9) - length(0.3) > 200


def test_a_hundred_flags_do_not_shrink_the_film():
    shown, _ = parts(report_of(*(HeatMap(finding(f"a_long_name_{n}" * 3), FILM, None) for n in range(100))))
    assert len(shown) <= 1050


def test_a_frame_is_shown_clean_beside_its_marked_copy_and_no_mark_is_red():
    maps = [HeatMap(finding("bleeding"), BLOOD, PEAK, frame) for frame in range(1, 7)]
    events = [FrameEvent(frame, frame, frame, 1, 0.9, None) for frame in range(1, 7)]
    report = report_of(*maps, timeline=Timeline(9, 9, {}, 0, [Track("bleeding", 6, 6, events)]))
    shown, _ = parts(report)
    top = np.flatnonzero((shown[:, 300] == (150, 10, 10)).all(axis=1))[0]
    clean, marked = shown[top : top + 600, :600], shown[top : top + 600, 608:1208]
    np.testing.assert_array_equal(clean, BLOOD)
    assert set(map(tuple, marked.reshape(-1, 3).tolist())) == {(150, 10, 10), (0, 0, 0), MARK_COLOURS[0]}
    assert tuple(marked[300, 300]) == (150, 10, 10)
    assert all(green >= red for red, green, _ in MARK_COLOURS)
    assert dcmread(BytesIO(next(captures(report)).content)).SourceImageSequence[0].ReferencedFrameNumber == [1, 2, 3, 4]


@pytest.mark.parametrize("place", [(0, 0), (700, 1500), (1499, 2999)])
def test_one_flagged_field_of_a_huge_slide_is_outlined(place):
    flagged = np.zeros((1500, 3000), bool)
    flagged[place] = True
    overview = BLOOD.resize((600, 300))
    tiles = HeatMap(finding("carcinoma"), overview, flagged.astype(np.float32), flagged=flagged)
    shown, _ = parts(report_of(tiles, slide=Slide(1, 9, 9, 1, 1, [], True)))
    assert coloured(shown).sum() > 10


def test_even_a_film_of_pure_noise_stores_under_600_kilobytes():
    noise = thumbnail(np.random.default_rng(0).integers(0, 2, (1000, 1000), np.uint8) * np.uint8(255))
    report = report_of(*(HeatMap(finding(f"label{n}"), noise, None) for n in range(14)))
    assert len(to_json(report)) + sum(len(one.content) for one in build_objects(report)) < 550_000


@pytest.mark.parametrize("code_page", CODE_PAGES[:3])
def test_the_uncompressed_picture_is_the_same_object_of_the_same_patient(code_page):
    report = report_of(HeatMap(finding("mass"), FILM, None), tags=written_in(*code_page))
    stored = next(captures(report)).content
    small, large = dcmread(BytesIO(stored)), dcmread(BytesIO(uncompressed(stored)))
    syntaxes = [one.file_meta.TransferSyntaxUID for one in (small, large)]
    assert syntaxes == [uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian]
    for keyword in ("PatientName", "PatientID", "SOPInstanceUID", "LossyImageCompression"):
        assert small.get_item(keyword).value == large.get_item(keyword).value
    assert np.abs(large.pixel_array - np.asarray(drawn(report, report.images[0]), int)).mean() < 2
    assert uncompressed(uncompressed(stored)) == uncompressed(stored)


def test_a_name_that_the_font_lacks_is_drawn_as_its_label():
    plain = finding("mass")
    named = [replace(plain, concept=replace(plain.concept, meaning=meaning)) for meaning in ("mass", "腫瘤")]
    np.testing.assert_array_equal(*(parts(report_of(HeatMap(one, FILM, None)))[1] for one in named))
