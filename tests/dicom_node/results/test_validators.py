"""Every kind of object that we write, before three validators and highdicom."""

import subprocess
from pathlib import Path

import highdicom as hd
from pydicom import dcmread, uid

from dicom_node.results.kinds import ObjectKind
from dicom_node.results.recasting import SR_CLASSES, recast, uncompressed
from tests.support.needs import ROOT, installed, program
from tests.support.reports import assert_valid, items
from tests.support.results import every_kind

_NO_XPATH_LIMITS = [f"-Djdk.xml.xpath{limit}Limit=0" for limit in ("ExprGrp", "ExprOp", "TotalOp")]


def test_every_kind_of_object_in_every_class_is_valid(tmp_path):
    documents = list(every_kind())
    assert {document.kind for document in documents} == set(ObjectKind)
    contents = [document.content for document in documents]
    contents += [recast(one.content, other) for one in documents[7:8] for other in SR_CLASSES.values()]
    contents += [recast(one.content, uid.EnhancedSRStorage) for one in documents[:2]]
    contents.append(uncompressed(documents[2].content))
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
    reports = [one.filename for one in shapes.values() if one.Modality in ("SR", "KO")]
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
        "effusion": 50,
        "effusion region 2": 50,
        "mass": 83.12,
        "hernia": 90,
    }
