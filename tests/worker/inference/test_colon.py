"""Micrographs and whole slides, from their arrival to their reports."""

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from tests.support.data import as_first_released, fields
from tests.support.films import chest, film, saved
from tests.support.reports import assert_valid, items, scores_of, text_of
from tests.support.slides import ORIGIN, converted, level, micrograph, same_slide

FINDING = "carcinoma_or_high_grade"
LAYOUT = ["CC.nn", "Cn.nn", "..?nC"]
"""Carcinoma, no finding, glass and noise."""


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture(scope="module")
def colon(readers):
    return readers("colon")


@pytest.fixture(scope="module")
def microns(colon):
    return colon.bundle.manifest.scale.field_microns / 224


@pytest.fixture(scope="module")
def tissue(colon):
    """Fields that the model reads, and is sure about."""

    def by_score(kind):
        read = [(colon.read(field / np.float32(255)), field) for field in fields(kind)[:10]]
        stained = [pair for pair in read if not pair[0].refusal]
        return [field for _, field in sorted(stained, key=lambda pair: pair[0].scores)]

    return {
        "C": by_score("adenocarcinoma")[-1],
        "n": by_score("normal")[0],
        ".": np.full((224, 224, 3), 255, np.uint8),
        "?": np.random.default_rng(0).integers(0, 200, (224, 224, 3), np.uint8),
    }


def mosaic(tissue, layout=LAYOUT, zoom=1):
    picture = Image.fromarray(np.vstack([np.hstack([tissue[kind] for kind in row]) for row in layout]))
    return np.asarray(picture.resize([round(side * zoom) for side in picture.size], Image.Resampling.BICUBIC))


def valid_reports(site, folder):
    for report in site.delivered():
        assert_valid(saved(report, folder))
    assert site.problems() == []
    return site.delivered()


def test_a_micrograph_gets_the_score_of_its_picture(site, colon, tissue, tmp_path):
    site.process(micrograph(tissue["C"]))
    text, coded = valid_reports(site, tmp_path)
    assert scores_of(coded) == {FINDING: colon.at("auto").read(tissue["C"] / np.float32(255)).scores[0]}
    assert "Flagged: Adenocarcinoma or high-grade intraepithelial neoplasia." in text_of(text)
    for phrase in ("an assumed scale", "saw no tiles of muscle"):
        assert phrase in text_of(text)
        assert phrase in text_of(coded)


@pytest.mark.parametrize(
    "form", [{}, {"sparse": True, "parts": 2}, {"syntax": uid.JPEGBaseline8Bit, "parts": 3}], ids=str
)
def test_a_slide_is_read_at_one_level_and_its_regions_are_placed(site, tissue, microns, tmp_path, form):
    tags = same_slide()
    pyramid = [one for zoom in (2, 1, 0.25) for one in level(mosaic(tissue, zoom=zoom), microns / zoom, **form, **tags)]
    label = level(tissue["?"], 50, ImageType=["ORIGINAL", "PRIMARY", "LABEL", "NONE"], **tags)
    site.process(*pyramid, *label)
    text, coded = valid_reports(site, tmp_path)
    for phrase in (
        "Slide S1-A: 4 of the 10 fields that were read are flagged (40.0%).",
        "NOT READ, as unlike the training images: 1 of its 11 fields of tissue.",
        "Region 1 of 2: 3 flagged",
        "Performance on whole slides is unmeasured",
    ):
        assert phrase in text_of(text)
    (slide,) = [image["slide"] for image in site.events("result")[0]["images"] if "slide" in image]
    assert slide["microns_per_pixel"] == pytest.approx(microns, abs=0.001)
    assert coded.SOPClassUID == uid.Comprehensive3DSRStorage
    polygons = [np.reshape(one.GraphicData, (5, 3))[:, :2] for one in items(coded) if one.ValueType == "SCOORD3D"]
    in_fields = [(ORIGIN - polygon) / (microns * 0.224) for polygon in polygons]
    boxes = [[*polygon.min(axis=0), *polygon.max(axis=0)] for polygon in in_fields]
    np.testing.assert_allclose(boxes, [[0, 0, 2, 2], [2, 4, 3, 5]], atol=0.01)


def test_only_a_connected_area_flags_a_slide(make_site, tissue, microns):
    site = make_site(worker={})
    for layout in (["CnnnC", "nnnnn", "nnCnn", "Cnnnn"], ["nnnnn", "nCCnn", "nCCnn", "nnnnn"]):
        site.process(*level(mosaic(tissue, layout), microns))
    scattered, focus = (job["findings"][0] for job in site.jobs())
    assert [(one["flagged"], one["borderline"]) for one in (scattered, focus)] == [(False, False), (True, False)]
    said = text_of(site.delivered()[0])
    assert "4 of the 20 fields that were read are flagged (20.0%)." in said
    assert ("no connected area" in said, "Region 1" in said, len(site.delivered("OT"))) == (True, False, 1)
    assert {row["verdict"] for row in site.replay()} == {"identical"}


def test_the_papers_network_reads_a_field_and_declines_a_slide(make_site, tissue, microns):
    site = make_site(routes=[{"name": "paper", "model": "colon.cbam"}])
    site.process(micrograph(tissue["C"]))
    site.process(*level(mosaic(tissue, ["Cn"]), microns))
    assert site.statuses() == ["done", "declined"]
    assert "colon.cbam reads single fields only" in site.jobs()[1]["reason"]


def test_a_bundle_with_no_rule_still_flags_a_slide_by_its_highest_field(make_site, tissue, microns, tmp_path):
    site = make_site(routes=[{"name": "old", "model": str(as_first_released("colon", tmp_path / "old"))}])
    site.process(*level(mosaic(tissue, ["nnn", "nCn", "nnn"]), microns))
    assert site.jobs()[0]["findings"][0]["flagged"]
    assert "the score of its highest field" in text_of(site.delivered()[0])


def test_a_slide_with_no_origin_has_its_regions_in_words_only(site, tissue, microns, tmp_path):
    site.process(*level(mosaic(tissue, ["nC"]), microns, TotalPixelMatrixOriginSequence=None))
    text, coded = valid_reports(site, tmp_path)
    assert "at X 0.27 to 0.54 mm and Y 0.00 to 0.27 mm from the scan's top left corner" in text_of(text)
    assert coded.SOPClassUID == uid.ComprehensiveSRStorage


def test_a_slide_with_nothing_flagged_needs_no_3d_class(site, tissue, microns, tmp_path):
    site.process(*level(mosaic(tissue, ["nn"], zoom=2), microns / 2))
    text, coded = valid_reports(site, tmp_path)
    assert "0 of the 2 fields" in text_of(text)
    assert coded.SOPClassUID == uid.ComprehensiveSRStorage


def test_a_late_part_completes_a_slide_and_a_late_overview_changes_nothing(site, tissue, microns):
    tags = same_slide()
    first, second = level(mosaic(tissue, ["Cn"]), microns, parts=2, **tags)
    for late in (first, second, *level(mosaic(tissue, ["Cn"], zoom=0.25), 4 * microns, **tags)):
        site.process(late)
    assert site.statuses() == ["failed", "done", "unchanged"]
    assert "incomplete" in site.jobs()[0]["reason"]


def test_a_corrected_slide_label_gives_a_new_result(site, tissue, microns):
    (slide,) = level(tissue["C"], microns)
    site.process(slide)
    slide.ContainerIdentifier = "S1-B"
    site.process(slide)
    assert "Slide S1-B" in text_of(site.delivered()[2])


def test_what_is_declined(site, tissue, microns):
    cases = {
        "no level of": level(tissue["C"], 29),
        "no stained tissue": level(mosaic(tissue, [".."]), microns),
        "only 1 of its 3 fields": level(mosaic(tissue, ["C??"]), microns),
        "it is 40 microns across": level(tissue["C"][:80, :80], 0.5),
        "it is 2240 microns across": [micrograph(tissue["C"], PixelSpacing=[0.01, 0.01])],
        "grey image": [film(Modality="GM")],
        "does not look like": [micrograph((chest()[..., None] // [16, 24, 18]).astype(np.uint8))],
    }
    for instances in cases.values():
        site.receive(*instances, called_ae="WETREAD_COLON")
    site.process()
    assert [
        (job["status"], cause) for job, cause in zip(site.jobs(), cases, strict=True) if cause in str(job["reason"])
    ] == [("declined", cause) for cause in cases]


def test_a_slide_that_claims_to_be_huge_fails_at_once(site, tissue, microns):
    (slide,) = level(tissue["C"], microns, sparse=True)
    slide.TotalPixelMatrixRows = slide.TotalPixelMatrixColumns = 4_000_000_000
    site.process(slide)
    assert "larger than the limit of 100,000 fields" in site.jobs()[0]["reason"]


def test_slides_are_claimed_one_at_a_time(site, tissue):
    for _ in range(2):
        site.receive(micrograph(tissue["n"]))
    site.scheduler.tick()
    site.runner.run_next()
    assert site.statuses() == ["done", "queued"]


def test_a_slide_from_orthancs_converter_fails_until_its_last_part_arrives(site, tissue, microns, tmp_path):
    picture = mosaic(tissue, ["nnnn", "nnnn", "nnnn", "nnCC"])
    pyramid = converted(picture, microns, tmp_path, "--compression=none", "--max-size=1")
    *_, last = (one for one in pyramid if one.TotalPixelMatrixRows == len(picture))
    site.process(*(one for one in pyramid if one is not last))
    site.process(last)
    early, whole = site.jobs()
    assert (early["status"], whole["status"], whole["findings"][0]["flagged"]) == ("failed", "done", True)
    assert "the slide is incomplete" in early["reason"]
    assert valid_reports(site, tmp_path)[-1].CompletionFlag == "COMPLETE"


def test_a_slide_whose_end_may_be_missing_can_be_flagged_but_never_passes_as_clean(site, tissue, microns):
    for layout in (["n.n", ".C.", "n.n"], ["n.n", ".n.", "n.n"]):
        parts = level(mosaic(tissue, layout), microns, (224, 224), sparse=True, parts=2)
        for part in parts:
            del part.InConcatenationTotalNumber
        site.process(*parts)
    flagged, _, clean = site.delivered()
    assert (site.statuses(), flagged.CompletionFlag) == (["done", "failed"], "PARTIAL")
    assert "PARTS MAY BE MISSING" in text_of(flagged)
    assert "NOT READ (failed): the slide may be incomplete" in text_of(clean)


def test_a_late_label_or_level_changes_nothing_and_a_second_slide_that_is_declined_is_named(site, tissue, microns):
    slide = same_slide()
    site.process(*level(mosaic(tissue), microns, **slide))
    label = level(tissue["?"], microns, ImageType=["ORIGINAL", "PRIMARY", "LABEL", "NONE"], **slide)
    site.process(*label, *level(mosaic(tissue, zoom=0.25), 4 * microns, **slide))
    site.process(*level(mosaic(tissue, [".."]), microns, StudyInstanceUID=slide["StudyInstanceUID"]))
    assert site.statuses() == ["done", "unchanged", "done"]
    assert "was not read: no stained tissue was found on it" in text_of(site.delivered()[2])
