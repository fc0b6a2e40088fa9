"""The shipped chest model on films as hospitals store them: the plain film's result, or a refusal with its cause."""

import numpy as np
import pytest
from PIL import Image, ImageFilter
from pydicom import uid

from dicom_node.dataset.header import Header
from dicom_node.results.objects.text_sr import wording_of
from tests.support import hospital_films as forms
from tests.support.films import beside, chest, film, saved
from worker.inference import reports
from worker.inference.readers.study import read_images

CHEST = chest()


@pytest.fixture
def read(reader, tmp_path):
    def report(*images):
        paths = [saved(image, tmp_path) for image in images]
        readings = read_images(reader, [(Header.read(path), path) for path in paths])
        return reports.report_of(reader, readings)

    return report


def scores(report):
    assert report.status == "done", report.reason
    return [finding.score for finding in report.findings]


def mass(report):
    return next(finding for finding in reports.findings_as_json(report) if finding["label"] == "mass")


SAME_SCORES = {
    **{name: forms.SAME_FILM[name] for name in ("rectangular shutter", "window over the dark half", "High Bit 15")},
    "black surround": lambda p: film(np.pad(p, 70)),
    "white surround in 16 bits": lambda p: film(np.pad(p, ((0, 200), (30, 30)), constant_values=65535), 16),
    "wide black sides": lambda p: film(np.pad(p, ((0, 0), (250, 250)))),
    "oblong pixels": lambda p: forms.widened(p, ImagerPixelSpacing=[0.8, 0.4]),
    "stray INVERSE": lambda p: film(p, PresentationLUTShape="INVERSE"),
    "true INVERSE": lambda p: film(4095 - p, PresentationLUTShape="INVERSE"),
    "MONOCHROME1 that is shown as it is": lambda p: film(p, photometric="MONOCHROME1", PresentationLUTShape="IDENTITY"),
    "wrong Patient Orientation": lambda p: film(p, PatientOrientation=["F", "R"]),
    "age of nothing": lambda p: film(p, PatientAge="000D"),
}


@pytest.mark.parametrize("form", SAME_SCORES)
def test_every_form_of_a_film_gets_the_plain_films_scores(read, form):
    assert scores(read(SAME_SCORES[form](CHEST))) == pytest.approx(scores(read(film(CHEST))), abs=0.02)


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (lambda: film(np.rot90(CHEST).copy()), "on its side or upside down"),
        (lambda: film(4095 - CHEST), "a negative"),
        (lambda: film(CHEST[:240, :230].copy(), PresentationLUTShape="INVERSE"), "INVERSE, contradicts MONOCHROME2"),
        (lambda: film(PatientBirthDate="20140102", StudyDate="", AcquisitionDate="20260311"), "under 18"),
        (lambda: film(PatientBirthDate="", PatientAge="5 yrs"), "under 18"),
        (lambda: film(ViewCodeSequence=[forms.item(CodeValue="399173006")]), "its view is LL"),
    ],
)
def test_a_refusal_names_its_cause(read, dataset, cause):
    report = read(dataset())
    assert report.status == "declined"
    assert cause in report.reason


@pytest.fixture
def all_placed(reader, monkeypatch):
    """As if the places of every finding had been measured as good."""
    labels = tuple(label.model_copy(update={"placed": True, "sided": True}) for label in reader.manifest.labels)
    monkeypatch.setattr(reader, "manifest", reader.manifest.model_copy(update={"labels": labels}))


def test_only_a_flagged_finding_with_measured_places_gets_one(read, reader):
    findings = reports.findings_as_json(read(film(with_effusion(CHEST))))
    for finding, label in zip(findings, reader.manifest.labels, strict=True):
        assert bool(finding["regions"]) == bool(finding["flagged"] and label.placed)
        assert label.sided or not finding["side"]
    assert {finding["label"] for finding in findings if finding["regions"]} == {"effusion"}


def test_regions_refer_to_the_stored_image(read, all_placed):
    left, top, right, bottom = mass(read(film(CHEST)))["regions"][0]
    assert mass(read(film(np.pad(CHEST, ((20, 0), (70, 5))))))["regions"][0] == [
        left + 70,
        top + 20,
        right + 70,
        bottom + 20,
    ]
    width = CHEST.shape[1]
    assert mass(read(forms.turned(CHEST, 1, False)))["regions"][0] == [top, width - right, bottom, width - left]


def with_effusion(pixels):
    """The base of the patient's right lung is filled up to a meniscus."""
    rows, columns = np.mgrid[0:1:488j, 0:1:460j]
    fluid = np.clip((rows - 0.4 - 0.35 * columns) * 25, 0, 1) * np.clip((0.5 - columns) * 12, 0, 1)
    return (pixels + fluid * np.maximum(3400.0 - pixels, 0)).astype(np.uint16)


def test_a_side_is_named_unless_the_film_looks_mirrored_and_no_tag_says_so(read, all_placed):
    pixels = with_effusion(CHEST)
    for upright in (film(pixels), forms.turned(pixels, 0, True)):
        assert "Pleural effusion (right)" in wording_of(read(upright)).lines[0]
    report = read(film(CHEST[:, ::-1].copy()))
    assert mass(report)["flagged"]
    assert not any(finding.side for finding in report.findings)
    assert any("looks mirrored, so no side is named" in line for line in wording_of(report).summary)


def sharpened(pixels):
    shades = Image.fromarray((pixels >> 4).astype(np.uint8)).filter(ImageFilter.UnsharpMask(5, 200, 0))
    return np.asarray(shades).astype(np.uint16) << 4


def naming(source):
    return [forms.item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID)]


OTHER = np.roll(CHEST, (14, 9), (0, 1))
"""Stands for another exposure: the same chest, lying a little differently."""
DERIVED = {"ImageType": ["DERIVED", "SECONDARY"]}
COPIES = {
    "names its source": lambda first: beside(first, OTHER, SourceImageSequence=naming(first), **DERIVED),
    "has the same ribs": lambda first: beside(first, sharpened(CHEST), ImageType=["DERIVED", "PRIMARY"]),
    "is described as one": lambda first: beside(first, OTHER, SeriesDescription="Bone suppressed", **DERIVED),
    "is of the same exposure": lambda first: beside(first, OTHER, IrradiationEventUID="1.2.3", **DERIVED),
    "is a capture": lambda first: beside(first, OTHER, SOPClassUID=uid.SecondaryCaptureImageStorage),
}


@pytest.mark.parametrize("kind", COPIES)
def test_only_the_original_of_an_exposure_counts_and_a_lone_copy_is_read(read, kind):
    first = film(CHEST, ImageType=["ORIGINAL", "PRIMARY"], IrradiationEventUID="1.2.3")
    copy = COPIES[kind](first)
    report = read(copy, first)
    assert scores(report) == scores(read(first))
    assert "a processed copy" in report.images[0].reason
    assert read(copy).status == "done"


@pytest.mark.parametrize("first_type", ["ORIGINAL", "DERIVED"])
def test_a_second_exposure_is_no_copy_for_being_derived(read, first_type):
    first = film(CHEST, ImageType=[first_type, "PRIMARY"])
    assert [image.status for image in read(first, beside(first, OTHER, **DERIVED)).images] == ["done", "done"]


def test_a_copy_stands_in_for_an_original_that_cannot_be_read(read):
    raw = film(CHEST, ImageType=["ORIGINAL", "PRIMARY"], PresentationIntentType="FOR PROCESSING")
    report = read(raw, beside(raw, CHEST, SourceImageSequence=naming(raw), **DERIVED))
    assert [image.status for image in report.images] == ["declined", "done"]


def test_the_daemon_records_its_choices_and_replays_them(make_site):
    site, first = make_site(), film(np.pad(CHEST, 30), WindowCenter=1023, WindowWidth=2047)
    site.process(first)
    site.process(COPIES["is a capture"](first))
    ((image,),) = (result["images"] for result in site.events("result"))
    assert (image["window"], image["area"][:2]) == ("full range", [30, 30])
    assert "window 1023/2047 was left out" in image["steps"][0]
    assert site.statuses() == ["done", "unchanged"]
    assert [row["verdict"] for row in site.replay()] == ["identical"]


def test_each_flag_says_how_often_such_flags_were_right(read):
    flagged = [finding for finding in read(film(CHEST)).findings if finding.flagged]
    assert flagged
    assert all("of its flags were right" in finding.performance for finding in flagged)
