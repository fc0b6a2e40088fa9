"""A result's document holds all that its objects are made of."""

import json
import traceback
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, dcmread
from pydicom.data import get_charset_files

from dicom_node.dataset.cleaning import demographics
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError
from dicom_node.results.build import build_objects
from dicom_node.results.document import from_json, to_json
from dicom_node.results.kinds import ObjectKind
from dicom_node.results.objects.key_objects import rejection_note
from dicom_node.results.report import ImageResult, Reference, Report
from tests.support.code_pages import CODE_PAGES, written_in
from tests.support.films import NAME, beside, film, header_of
from tests.support.reports import ALGORITHM, findings
from tests.support.results import every_kind_of_image

EARLIER = Reference("1.2.840.10008.5.1.4.1.1.88.11", "1.2.3", "1.2.4")


def report_on(header):
    return Report(ALGORITHM, [ImageResult(header, "done", findings=findings())])


def assert_survives(report):
    """Returns the kinds of object that were compared."""
    restored = from_json(to_json(report))
    expected = [one for one in build_objects(report) if one.kind != ObjectKind.HEAT_MAP]
    assert build_objects(restored) == expected
    assert to_json(restored) == to_json(report)
    assert restored.source.patient == report.source.patient
    assert demographics(restored.source) == demographics(report.source)
    notes = [
        dcmread(BytesIO(rejection_note(one.source, "113037", "", [EARLIER]).content)) for one in (report, restored)
    ]
    patients = [[note.get_item(tag).value for tag in note.keys() if tag.group == 0x10] for note in notes]  # noqa: SIM118
    assert patients[0] == patients[1]
    return [one.kind for one in expected]


def test_every_kind_of_result_survives():
    plain, recording, slide = every_kind_of_image()
    assert assert_survives(Report(ALGORITHM, [plain], {ObjectKind.TEXT: [EARLIER]})) == ["text", "coded"]
    assert assert_survives(Report(ALGORITHM, [slide], pruned=1, pruned_flags=["mass"])) == ["text", "coded"]
    assert "key-images" in assert_survives(Report(replace(ALGORITHM, reads_recordings=True), [recording]))
    assert assert_survives(Report(ALGORITHM, [plain], classifier=ALGORITHM, draft="A mass.")) == ["draft"]
    assert assert_survives(Report(ALGORITHM, [plain], classifier=ALGORITHM, no_draft="none agrees")) == ["draft"]
    assert assert_survives(Report(ALGORITHM, [ImageResult(plain.header, "declined", "it is\tblank\0")])) == ["text"]


def test_a_study_of_several_images_survives():
    issuer = Dataset()
    issuer.update({"UniversalEntityID": "1.2.3", "UniversalEntityIDType": "ISO"})
    first = film(IssuerOfPatientIDQualifiersSequence=[issuer], TimezoneOffsetFromUTC="-0330")
    sided = [replace(one, side="left", regions=[(1, 2, 3, 4)], borderline_threshold=0.05) for one in findings()]
    read = ImageResult(header_of(first), "done", findings=sided, mirrored=True)
    report = Report(ALGORITHM, [read, ImageResult(header_of(beside(first)), "failed", "it is cut")])
    assert_survives(report)
    assert from_json(to_json(report)).findings == sided


@pytest.mark.parametrize("code_page", CODE_PAGES)
def test_an_identity_in_any_code_page_survives(code_page):
    assert_survives(report_on(header_of(film(**written_in(*code_page)))))


@pytest.mark.parametrize("name", ["chrFren", "chrRuss", "chrH31", "chrH32", "chrI2", "chrX1", "chrX2"])
def test_a_name_in_a_standard_character_set_survives(name):
    assert_survives(report_on(Header.read(Path(get_charset_files(f"{name}.dcm")[0]))))


TEXT_TAGS = ["PatientID", "PatientName", "ReferringPhysicianName", "AccessionNumber", "StudyID", "StudyDescription"]
CODED_TAGS = ["PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "TimezoneOffsetFromUTC"]


@settings(max_examples=25)
@given(
    st.fixed_dictionaries(
        {keyword: st.none() | st.text(max_size=90).map(str.encode) | st.binary(max_size=20) for keyword in TEXT_TAGS}
        | {keyword: st.none() | st.text("0123456789.:+-MFU ", max_size=14) for keyword in CODED_TAGS}
        | {"SpecificCharacterSet": st.sampled_from([None, "ISO_IR 100", "ISO_IR 192", "ISO IR 6"])}
    )
)
def test_any_header_survives(tags):
    assert_survives(report_on(header_of(film(**tags))))


def test_two_results_for_one_image_share_no_uid():
    header = header_of(film())
    references = [one.reference for _ in range(2) for one in build_objects(report_on(header))]
    assert len({uid for one in references for uid in (one.sop_instance_uid, one.series_uid)}) == 8


def test_only_what_results_use_is_kept():
    content = to_json(report_on(header_of(film(PatientAddress="1 High Street"))))
    assert b"High Street" not in content
    with pytest.raises(KeyError, match="does not keep PatientAddress"):
        from_json(content).source.text("PatientAddress")


def test_a_field_that_a_document_lacks_gets_its_default():
    document = json.loads(to_json(report_on(header_of(film()))))
    del document["report"]["pruned"]
    assert from_json(json.dumps(document).encode()).pruned == 0


def test_a_document_from_before_regions_were_coded_still_gives_its_objects():
    document = json.loads(to_json(Report(ALGORITHM, every_kind_of_image()[:1])))
    (image,) = document["report"]["images"]
    del document["report"]["algorithm"]["warnings"], image["header"]["text"]["Rows"], image["header"]["text"]["Columns"]
    for finding in image["findings"]:
        del finding["tested"], finding["sensitivity"], finding["few_pixels"]
    assert assert_survives(from_json(json.dumps(document).encode())) == ["text", "coded"]


def test_a_newer_format_is_refused():
    assert json.loads(to_json(report_on(header_of(film()))))["format"] == 1
    with pytest.raises(UnreadableError, match=r"has format 2, .* up to format 1"):
        from_json(b'{"format": 2, "report": "anything"}')


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content.replace(b'"status"', b'"x"')])
def test_a_damaged_document_is_refused_without_naming_the_patient(damage):
    with pytest.raises(UnreadableError, match="damaged") as caught:
        from_json(damage(to_json(report_on(header_of(film())))))
    assert NAME not in "".join(traceback.format_exception(caught.value))
