"""What a radiologist sees in OHIF, of each of the five models. The screenshots are left in the temporary folder."""

from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread, uid
from selenium.webdriver.common.by import By

from dicom_node.net.stow import WebPeer
from tests.support import hospital_films as forms
from tests.support.data import examples, fields, pixels
from tests.support.films import chest, encoded, film
from tests.support.recordings import frames, recording
from tests.support.reports import regions_of
from tests.support.servers import HOST, Orthanc, http_get
from tests.support.slides import converted
from tests.support.viewer import Viewer, chromium, ohif
from tests.worker.inference.test_chest_films import with_effusion
from worker.routing.defaults import DEFAULT_ROUTES


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("pacs"), web=True) as server:
        yield server


@pytest.fixture(scope="module")
def viewer(orthanc):
    with ohif(orthanc) as address, chromium(webgl=True) as browser:
        yield Viewer(browser, address)


@pytest.fixture
def site(make_site, orthanc):
    pacs = {"name": "pacs", "ae_title": "PACS", "host": HOST, "port": orthanc.port}
    return make_site(destinations=[pacs], routes=DEFAULT_ROUTES, worker={})


def results_of(site, orthanc, viewer, *images):
    """Reads a study, opens it in OHIF, and gives its results as the PACS holds them."""
    archive = WebPeer(f"{orthanc.url}/dicom-web", None, None)
    for image in images:
        archive.store(encoded(image))
    before = set(orthanc.json("/instances"))
    site.process(*images)
    viewer.open(images[0])
    made = set(orthanc.json("/instances")) - before
    return [dcmread(BytesIO(http_get(f"{orthanc.url}/instances/{one}/file"))) for one in made]


def look(viewer, result, folder, shown):
    try:
        return viewer.show(result.SeriesDescription, shown)
    finally:
        viewer.browser.save_screenshot(folder / f"{result.SeriesNumber} {result.SeriesDescription}.png")


def read_text(viewer, result, folder):
    """The text of an SR, which must fit the screen."""
    first_line = result.ContentSequence[3].ContentSequence[0].TextValue.splitlines()[0]
    said = look(viewer, result, folder, lambda: first_line in viewer.viewport.text and viewer.viewport.text)
    assert not viewer.must_scroll()
    return said


def see_picture(viewer, result, folder):
    """A summary picture must show its warning and a mark."""

    def banner_and_mark():
        shown = viewer.pixels()
        amber, cyan = ((np.abs(shown - colour).max(axis=2) < 50).sum() for colour in ((255, 200, 0), (0, 255, 255)))
        print(f"{result.SeriesDescription}: {amber} amber and {cyan} cyan pixels")  # Shown if the test fails.
        return result.SeriesDescription in viewer.viewport.text and amber > 3000 and cyan > 1000

    assert result.file_meta.TransferSyntaxUID == uid.JPEGBaseline8Bit
    look(viewer, result, folder, banner_and_mark)
    assert not viewer.shows_slide()


def test_a_flagged_film(site, orthanc, viewer, tmp_path):
    image = forms.turned(with_effusion(chest()), 1, False)
    results = {one.SeriesNumber: one for one in results_of(site, orthanc, viewer, image)}
    assert sorted(results) == [9001, 9002, 9003, 9004]
    assert results[9001].SeriesDescription.startswith("AI: effusion")
    assert "Pleural effusion: FLAGGED. " in read_text(viewer, results[9001], tmp_path)
    assert "UNVERIFIED MACHINE DRAFT" in read_text(viewer, results[9003], tmp_path)
    see_picture(viewer, results[9004], tmp_path)

    look(viewer, results[9002], tmp_path, lambda: "AI flag: Pleural effusion" in viewer.redrawn().overlay())
    # OHIF fits the film to the viewport's height, and centres it.
    box, (_, region) = (
        viewer.viewport.find_element(By.CSS_SELECTOR, "svg.svg-layer").rect,
        regions_of(results[9002])["effusion"],
    )
    scale = box["height"] / image.Rows
    expected = np.multiply(region, scale) + [(box["width"] - scale * image.Columns) / 2, 0] * 2
    assert any(outline == pytest.approx(expected, abs=4) for outline in viewer.outlines())

    viewer.show_first_image(lambda: viewer.viewport.find_elements(By.TAG_NAME, "canvas") and not viewer.outlines())
    assert viewer.errors() == []


def test_a_film_with_nothing_flagged(make_site, orthanc, viewer, altered, tmp_path):
    pacs = {"name": "pacs", "ae_title": "PACS", "host": HOST, "port": orthanc.port}
    site = make_site(destinations=[pacs], routes=[{"name": "blind", "model": altered(mass=1.0)}], worker={})
    text, coded = sorted(results_of(site, orthanc, viewer, film()), key=lambda one: one.SeriesNumber)
    assert "No finding was flagged" in read_text(viewer, text, tmp_path)
    look(viewer, coded, tmp_path, lambda: viewer.redrawn().viewport.find_elements(By.CSS_SELECTOR, ".svg-layer circle"))
    assert (viewer.overlay(), viewer.outlines(), viewer.errors()) == ("", [], [])


def highest(reader, pictures):
    read = [(reader.read(picture / np.float32(255)), picture) for picture in pictures]
    return max(read, key=lambda pair: 0 if pair[0].refusal else pair[0].scores[0])[1]


def test_a_slide_a_recording_and_a_lesion(site, orthanc, viewer, readers, tmp_path):
    """They share a study, since OHIF takes seconds to start."""
    tumour = highest(readers("colon"), fields("adenocarcinoma")[:3])
    slide = converted(np.tile(tumour, (2, 2, 1)), readers("colon").manifest.scale.field_microns / 224, tmp_path)
    blood, black = highest(readers("capsule"), frames("bleeding")[:3]), np.zeros((224, 224, 3), np.uint8)
    capsule = recording([black, blood, blood, *[black] * 11, blood], StudyDescription="", SeriesDescription="Capsule")
    melanomas = [one for one in examples("skin", "isic2016.zip", "train") if "melanoma" in one.labels]
    lesion = highest(readers("skin"), map(pixels, melanomas[:4]))
    skin = film(
        lesion, 8, "RGB", SOPClassUID=uid.DermoscopicPhotographyImageStorage, Modality="DMS", BodyPartExamined=""
    )
    for image in (*slide, skin):
        image.update({keyword: capsule[keyword].value for keyword in ("StudyInstanceUID", "PatientID", "PatientName")})
    for level in slide:
        level.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]  # OHIF needs it, and the converter leaves it out.

    results = results_of(site, orthanc, viewer, capsule, skin, *slide)
    for name in ("carcinoma or high grade", "bleeding", "melanoma"):
        own = {one.SeriesNumber: one for one in results if one.SeriesDescription.endswith(f": {name} (unverified)")}
        see_picture(viewer, own[9004], tmp_path)
        assert ": FLAGGED. " in read_text(viewer, own[9001], tmp_path)
        if name == "bleeding":
            look(viewer, own[9002], tmp_path, lambda: "AI flag: bleeding" in viewer.redrawn().overlay())
        else:  # OHIF draws no SR on a slide, and shows no dermoscopy at all.
            look(viewer, own[9002], tmp_path, lambda: "FLAGGED" not in viewer.viewport.text)
    assert viewer.errors() == []
