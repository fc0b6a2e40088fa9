"""Where the shipped chest model's outlines land, however a film is stored, and how much its result takes."""

import numpy as np
import pytest
from pydicom import dcmread

from dicom_node.results.presentation.drawing.legend import WIDTH
from tests.support import hospital_films as forms
from tests.support.films import RG1, chest, film
from tests.support.reports import regions_of
from tests.worker.inference.test_chest_films import with_effusion
from worker.routing.defaults import DEFAULT_ROUTES

PIXELS = with_effusion(chest())
FORMS = {
    "turned and mirrored": lambda pixels: forms.turned(pixels, 1, True),
    "upside down": lambda pixels: forms.turned(pixels, 2, False),
    "oblong pixels": lambda pixels: forms.widened(pixels, ImagerPixelSpacing=[0.8, 0.4]),
    "MONOCHROME1": lambda pixels: film(4095 - pixels, photometric="MONOCHROME1"),
    "black border": lambda pixels: film(np.pad(pixels, ((20, 0), (170, 5)))),
    "shutter": forms.SAME_FILM["rectangular shutter"],
}


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def filled(shape, rectangle):
    left, top, right, bottom = map(round, rectangle)
    mask = np.zeros(shape, np.uint16)
    mask[top:bottom, left:right] = 4095
    return mask


def outlines(site, image):
    """The effusion's rectangle in the coded SR, in the presentation state, and in shares of the summary picture."""
    site.process(image)
    uid, in_sr = regions_of(site.delivered()[-1])["effusion"]
    assert uid == image.SOPInstanceUID
    line = site.delivered("PR")[-1].GraphicAnnotationSequence[0].GraphicObjectSequence[0].GraphicData
    shown = site.delivered("OT")[-1].pixel_array[:, :-WIDTH].astype(int)
    rows, columns = np.nonzero(np.abs(shown - (0, 255, 255)).max(axis=2) < 60)
    return in_sr, line[0:2] + line[4:6], np.array([columns.min(), rows.min(), columns.max(), rows.max()]) / 1000


def test_outlines_land_on_the_same_anatomy_however_the_film_is_stored(make_site, tmp_path):
    folder = tmp_path / "data0" / "results"
    objects = ["coded", "heat-map", "presentation-state"]
    site = make_site(worker={}, destinations=[{"name": "pacs", "folder": folder, "objects": objects}])
    plain, _, in_picture = outlines(site, film(PIXELS))
    assert (plain[0] + plain[2]) / 2 < 230 < (plain[1] + plain[3]) / 2  # The base of the patient's right lung.
    assert [in_picture[0], in_picture[3]] == pytest.approx([plain[0] / 488, plain[3] / 488], abs=0.04)
    for name, stored in FORMS.items():
        image = stored(PIXELS)
        in_sr, in_state, upright = outlines(site, image)
        # The plain film's region, painted white and stored in the same way, shows where the outline must be.
        painted, blank = (stored(mask).pixel_array for mask in (filled(PIXELS.shape, plain), 0 * PIXELS))
        expected = np.abs(painted.astype(int) - blank) > 2000
        assert overlap(filled(expected.shape, in_sr) > 0, expected) > 0.9, name
        assert in_state == in_sr, name
        assert upright == pytest.approx(in_picture, abs=0.02), name


def test_a_flagged_film_stores_under_600_kilobytes_of_results_and_no_presentation_state(make_site):
    site = make_site(worker={}, routes=DEFAULT_ROUTES)
    site.process(dcmread(RG1))
    results = site.events("result")
    files = [site.folder.report(one["sha256"]) for result in results for one in result["documents"]]
    files += [site.folder.result_document(result["document_sha256"]) for result in results]
    kinds = {one["kind"] for result in results for one in result["documents"]}
    assert kinds == {"text", "coded", "draft", "heat-map"}
    assert sum(path.stat().st_size for path in files) < 600_000
