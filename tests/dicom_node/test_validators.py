"""Every kind of object that we write, before three validators and highdicom."""

import subprocess
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import dcmread, uid

from dicom_node.results.captures import captures
from dicom_node.results.coded import coded_document
from dicom_node.results.drawing import thumbnail
from dicom_node.results.key_objects import key_images, rejection_note
from dicom_node.results.kinds import Kind
from dicom_node.results.recasting import SR_CLASSES, recast
from dicom_node.results.report import Event, HeatMap, ImageResult, Region, Report, Slide, Timeline, Track
from dicom_node.results.text import text_document
from tests.support.films import chest, film, header_of
from tests.support.needs import ROOT, installed, program
from tests.support.reports import ALGORITHM, assert_valid, findings, items

_NO_XPATH_LIMITS = [f"-Djdk.xml.xpath{limit}Limit=0" for limit in ("ExprGrp", "ExprOp", "TotalOp")]


def every_kind():
    mass, picture = findings()[1], thumbnail(chest() / 4095)
    glow = HeatMap(mass, picture, np.eye(4, dtype=np.float32))
    plain = ImageResult(header_of(film()), "done", None, findings(), maps=[glow])
    timeline = Timeline(9, 9, {}, 0, [Track("mass", 2, 1, [Event(2, 3, 3, 2, 0.9, None)])])
    video = header_of(film(SOPClassUID=uid.VideoEndoscopicImageStorage))
    recording = ImageResult(video, "done", None, [mass], timeline=timeline, maps=[replace(glow, frame=3)])
    regions = Slide(1, 4, 3, 1, 1, [Region(1, 0.9, [(0, 0), (0, 1), (1, 1), (1, 0)])], True)
    tiles = HeatMap(mass, picture, np.array([[0.9, -1], [0.1, np.nan]]))
    slide = ImageResult(header_of(film(FrameOfReferenceUID="1.2.3")), "done", None, [mass], regions, maps=[tiles])
    first = text_document(Report(ALGORITHM, [plain]))
    for image in (plain, recording, slide):
        report = Report(ALGORITHM, [image], {Kind.TEXT: first.reference})
        yield from (text_document(report), coded_document(report), *captures(report))
    yield key_images(Report(ALGORITHM, [recording]))
    yield text_document(Report(ALGORITHM, [plain], classifier=ALGORITHM, draft="A possible mass."))
    yield text_document(Report(ALGORITHM, [ImageResult(plain.header, "declined", "it is blank")]))
    yield rejection_note(plain.header, "113037", "a test", [first.reference, next(captures(report)).reference])


def test_every_kind_of_object_in_every_class_is_valid(tmp_path):
    documents = list(every_kind())
    assert {document.kind for document in documents} == set(Kind)
    contents = [document.content for document in documents]
    contents += [recast(one.content, other) for one in documents[7:8] for other in SR_CLASSES.values()]
    contents.append(recast(documents[0].content, uid.EnhancedSRStorage))
    paths = [tmp_path / f"{number}.dcm" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
        assert_valid(path)
    with_regions = {
        one.SOPClassUID for one in map(dcmread, paths) if any(it.ValueType == "SCOORD3D" for it in items(one))
    }
    assert with_regions == {uid.Comprehensive3DSRStorage}

    # PixelMed takes seconds over each, so it gets one of each class and set of items.
    shapes = {
        (
            one.SOPClassUID,
            one.SeriesNumber,
            *sorted({str(item.get("ConceptNameCodeSequence")) for item in items(one)}),
        ): one
        for one in map(dcmread, paths)
    }
    reports = [one.filename for one in shapes.values() if one.Modality != "OT"]
    jar = installed(Path("/usr/share/java/pixelmed.jar"), "the Debian package libpixelmed-java")
    java = [
        Path(program("javac", "openjdk-17-jdk-headless")).with_name("java"),
        *_NO_XPATH_LIMITS,
        "-XX:TieredStopAtLevel=1",
        "-cp",
        jar,
    ]
    run = subprocess.run([*java, ROOT / "tests/support/Validate.java", *reports], capture_output=True, text=True)
    said = (run.stdout + run.stderr).splitlines()
    print(*said, sep="\n")
    assert [line for line in said if "Error" in line or "Exception" in line] == []
    assert sum(line.startswith("Found Root Template") for line in said) == len(reports)


def test_highdicom_finds_the_measurements(tmp_path):
    (tmp_path / "sr").write_bytes(list(every_kind())[1].content)
    groups = hd.sr.srread(tmp_path / "sr").content.get_image_measurement_groups()
    assert {one.tracking_identifier: one.get_measurements()[0].value for one in groups} == {
        "effusion": 10,
        "mass": 83.12,
        "hernia": 90,
    }
