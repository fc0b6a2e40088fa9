"""The presentation state, as DCMTK applies it to its film."""

import subprocess

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread

from dicom_node.results.build import build_objects
from dicom_node.results.document import from_json, to_json
from dicom_node.results.kinds import DEFAULT_KINDS, ObjectKind
from dicom_node.results.report import ImageResult, Report
from tests.support import hospital_films as forms
from tests.support.films import chest, film, header_of, saved
from tests.support.needs import program
from tests.support.reports import ALGORITHM, assert_valid, finding

CHEST = chest()
FINDINGS = [finding("effusion", regions=[(46, 244, 184, 366)], side="right"), finding("pneumothorax")]
SQUARED = np.arange(4096) ** 2 // 256
FORMS = {
    "plain": lambda: film(CHEST),
    "MONOCHROME1": lambda: film(4095 - CHEST, photometric="MONOCHROME1", WindowCenter=2048, WindowWidth=4096),
    "rescaled": lambda: film(4095 - CHEST, RescaleSlope=-2, RescaleIntercept=9, WindowCenter=-4086, WindowWidth=8192),
    "VOI table": lambda: film(np.sqrt(CHEST * 4096.0).astype(np.uint16), VOILUTSequence=[forms.voi_table(SQUARED)]),
    **{
        name: lambda name=name: forms.SAME_FILM[name](CHEST)
        for name in ("empty table", "empty modality table", "shutter with no edges", "shutter with every edge at 0")
    },
}


def report_on(image, findings=FINDINGS):
    return Report(ALGORITHM, [ImageResult(header_of(image), "done", findings=findings)])


def states(report, wanted=tuple(ObjectKind)):
    return [one.content for one in build_objects(report, wanted) if one.kind == ObjectKind.PRESENTATION_STATE]


@pytest.mark.parametrize("form", FORMS)
def test_the_film_looks_the_same_through_it(form, tmp_path):
    image = FORMS[form]()
    (tmp_path / "state").write_bytes(*states(report_on(image)))
    assert_valid(tmp_path / "state")
    image.pop("ModalityLUTSequence", None)  # DCMTK refuses the broken one in the film itself.
    command = [program("dcmp2pgm", "dcmtk"), "-p", tmp_path / "state", saved(image, tmp_path), tmp_path / "shown.pgm"]
    subprocess.run(command, check=True, capture_output=True)
    assert np.abs(np.asarray(Image.open(tmp_path / "shown.pgm")) - CHEST / 4095 * 255).mean() < 3
    assert "ShutterShape" not in dcmread(tmp_path / "state")


def test_it_outlines_the_regions_and_names_every_flag(tmp_path):
    image = film(forms.in_a_rim(CHEST), ImagerPixelSpacing=[0.3, 0.2], **forms.rectangle(CHEST))
    (tmp_path / "state").write_bytes(*states(report_on(image)))
    assert_valid(tmp_path / "state")
    state = dcmread(tmp_path / "state")
    (annotation,), (area,) = state.GraphicAnnotationSequence, state.DisplayedAreaSelectionSequence
    assert (state.SeriesNumber, state.PatientID, state.ShutterLeftVerticalEdge) == (9007, image.PatientID, 41)
    assert annotation.ReferencedImageSequence[0].ReferencedSOPInstanceUID == image.SOPInstanceUID
    assert [(one.GraphicAnnotationUnits, one.GraphicData) for one in annotation.GraphicObjectSequence] == [
        ("PIXEL", [46, 244, 184, 244, 184, 366, 46, 366, 46, 244])
    ]
    assert [one.UnformattedTextValue for one in annotation.TextObjectSequence] == [
        "UNVERIFIED AI: pneumothorax (not outlined), effusion",
        "Effusion (right)",
    ]
    assert (area.DisplayedAreaBottomRightHandCorner, area.PresentationPixelAspectRatio) == ([540, 568], [3, 2])


def test_it_is_made_only_on_request_and_only_for_a_flagged_greyscale_image():
    report = report_on(film())
    assert states(report) == states(report) != []
    assert states(report, DEFAULT_KINDS) == []
    assert states(from_json(to_json(report))) == []
    assert states(report_on(film(), [finding("mass", flagged=False)])) == []
    assert states(report_on(film(np.zeros((8, 8, 3), np.uint8), 8, "RGB"))) == []
