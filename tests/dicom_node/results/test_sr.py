import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, dcmread, uid
from pydicom.data import get_charset_files

from dicom_node.dataset.header import Header
from dicom_node.results.objects.coded_sr import coded_document
from dicom_node.results.objects.text_sr import text_document
from dicom_node.results.presentation.draft import impression
from dicom_node.results.report import ImageResult, Report
from tests.support.films import PATIENT_ID, beside, film, header_of
from tests.support.reports import ALGORITHM, assert_valid, findings, groups_of, items, regions_of, text_of


def scored(dataset, **scores):
    return ImageResult(header_of(dataset), "done", findings=findings(**scores))


def written(report, folder):
    """The text SR and the coded SR, each validated."""
    documents = []
    for document in (text_document(report), coded_document(report)):
        (folder / document.kind).write_bytes(document.content)
        assert_valid(folder / document.kind)
        documents.append(dcmread(folder / document.kind))
    return documents


def test_both_documents_say_the_same(tmp_path):
    source = film(IssuerOfPatientID="NORTH")
    text, coded = written(Report(ALGORITHM, [scored(source)]), tmp_path)
    assert (text.SOPClassUID, coded.SOPClassUID) == (uid.BasicTextSRStorage, uid.ComprehensiveSRStorage)
    assert coded.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert [group[1:] for group in groups_of(coded)] == [
        ("effusion", 0.1, "NOT_FLAGGED"),
        ("mass", 0.8312, "FLAGGED"),
        ("hernia", 0.9, "NOT_ASSESSED"),
    ]
    for phrase in ("Flagged: Mass.", "mass 0.83 (0.20)", "model: Diaphragmatic hernia"):
        assert phrase in text_of(text)
    order = [
        "Mass: FLAGGED",
        "not ruled out: Pleural effusion",
        "Not assessed",
        "0.83",
        "bundle chest.test",
        "Mean AUC",
    ]
    assert sorted(order, key=text_of(text).index) == order
    assert text.SeriesDescription == "AI: mass (unverified)"
    for document in (text, coded):
        assert (document.PatientID, document.IssuerOfPatientID) == (PATIENT_ID, "NORTH")
        assert document.StudyInstanceUID == source.StudyInstanceUID
        assert (document.VerificationFlag, document.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
        for phrase in ("UNVERIFIED machine output for research use", "chest.test", ALGORITHM.digest, "Mean AUC 0.5."):
            assert phrase in text_of(document)


def test_a_borderline_finding_is_listed_and_raises_no_flag(tmp_path):
    effusion, mass, hernia = findings()
    listed = [
        replace(effusion, borderline_threshold=0.1, borderline=True),
        replace(mass, borderline_threshold=0.1, side="left"),
        hernia,
    ]
    report = Report(ALGORITHM, [ImageResult(header_of(film()), "done", findings=listed)])
    text, coded = written(report, tmp_path)
    assert text.SeriesDescription == "AI: mass (unverified)"
    assert "Flagged: Mass (left)." in text_of(text)
    assert "Borderline, not flagged: Pleural effusion." in text_of(text)
    assert [group[3] for group in groups_of(coded)] == ["NOT_FLAGGED", "FLAGGED", "NOT_ASSESSED"]
    assert str(coded).count("'BORDERLINE'") == 1
    assert impression(report).endswith("mass (left). Borderline, not flagged: pleural effusion.")


def test_nothing_flagged_is_complete_and_never_called_normal(tmp_path):
    source = film()
    for document in written(Report(ALGORITHM, [scored(source, mass=0.0)]), tmp_path):
        assert not re.search(r"normal|absent|272519000", str(document), re.IGNORECASE)
        assert document.CompletionFlag == "COMPLETE"
        (series,) = document.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
        assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID


def test_each_image_has_its_own_scores_or_its_reason(tmp_path):
    first = film()
    second, broken = beside(first), beside(first)
    images = [scored(first, mass=0.1), scored(second, mass=0.7), ImageResult(header_of(broken), "failed", "it is cut")]
    report = Report(ALGORITHM, images)
    text, coded = written(report, tmp_path)
    masses = {image: score for image, label, score, _ in groups_of(coded) if label == "mass"}
    assert masses == {first.SOPInstanceUID: 0.1, second.SOPInstanceUID: 0.7}
    assert report.findings[1].score == 0.7
    assert "INCOMPLETE" in text_of(text)
    for document in (text, coded):
        assert document.CompletionFlag == "PARTIAL"
        assert re.search(f"{broken.SOPInstanceUID} .* not read: it is cut", text_of(document))


def test_every_score_has_coordinates_and_the_flagged_image_comes_first(tmp_path):
    first = film()
    effusion, mass, hernia = findings()
    placed = replace(effusion, flagged=True, regions=[(1, 2, 30, 40), (50, 60, 70, 80)])
    flagged = ImageResult(header_of(beside(first)), "done", findings=[placed, mass, hernia])
    _, coded = written(Report(ALGORITHM, [scored(first, mass=0.0), flagged]), tmp_path)
    image = flagged.header.sop_instance_uid
    assert regions_of(coded) == {"effusion": (image, [1, 2, 30, 40]), "effusion region 2": (image, [50, 60, 70, 80])}
    assert next(groups_of(coded))[0] == image
    shapes = [item.ContentSequence[-1].GraphicType for item in items(coded) if item.ValueType == "NUM"]
    assert shapes == ["POLYLINE", "POLYLINE", *["MULTIPOINT"] * 4, "POLYLINE"]
    assert "Flagged, no outline\nmass\n" in text_of(coded)


def test_a_region_of_oblong_pixels_is_coded_but_is_not_the_item_that_ohif_would_draw(tmp_path):
    placed = [replace(findings()[1], regions=[(1, 2, 30, 40), (50, 60, 70, 80)])]
    image = ImageResult(header_of(film(PixelSpacing=[0.8, 0.4])), "done", findings=placed)
    _, coded = written(Report(ALGORITHM, [image]), tmp_path)
    assert [region for _, region in regions_of(coded).values()] == [[1, 2, 30, 40], [50, 60, 70, 80]]
    for score in (item for item in items(coded) if item.ValueType == "NUM"):
        first = next(item for item in score.ContentSequence if item.ValueType == "SCOORD")
        assert first.GraphicData[:6] == [0, 0, 460, 0, 460, 488]
    assert "Flagged, no outline\nmass\n" in text_of(coded)


def test_a_declined_study_says_so(tmp_path):
    report = Report(ALGORITHM, [ImageResult(header_of(film()), "declined", "it is\tblank\0")])
    (tmp_path / "sr").write_bytes(text_document(report).content)
    assert_valid(tmp_path / "sr")
    assert "NOT READ (declined): it is blank" in text_of(dcmread(tmp_path / "sr"))


@pytest.mark.parametrize(
    "sop_class", [uid.DigitalXRayImageStorageForPresentation, "1.2.840.10008.5.1.4.1.1.6", "1.2.3.4.5"]
)
def test_the_source_may_be_of_a_retired_or_private_class(tmp_path, sop_class):
    for document in written(Report(ALGORITHM, [scored(film(SOPClassUID=sop_class))]), tmp_path):
        (series,) = document.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
        assert series.ReferencedSOPSequence[0].ReferencedSOPClassUID == sop_class


def test_two_patients_never_meet():
    first = film()
    with pytest.raises(ValueError, match="one patient"):
        Report(ALGORITHM, [scored(first), scored(beside(first, PatientID="OTHER"))])


def test_dirty_values_are_mended_or_emptied(tmp_path):
    source = film(PatientSex="U", PatientAge="45", AccessionNumber="A" * 30, PatientName="NoCaret")
    for keyword, value in (("PatientBirthDate", "00000000"), ("StudyTime", "10:10:10"), ("StudyDate", "2024.01.31")):
        setattr(source, keyword, value)
    for document in written(Report(ALGORITHM, [scored(source)]), tmp_path):
        assert (document.PatientSex, document.PatientBirthDate, document.AccessionNumber) == ("", "", "")
        assert (document.StudyDate, document.StudyTime, document.PatientName) == ("20240131", "101010", "NoCaret")


@pytest.mark.parametrize("name", ["chrFren", "chrRuss", "chrH31", "chrH32", "chrI2", "chrX1", "chrX2"])
def test_names_arrive_intact(name, tmp_path):
    (path,) = get_charset_files(f"{name}.dcm")

    report = Report(ALGORITHM, [ImageResult(Header.read(Path(path)), "done", findings=findings())])
    for document in written(report, tmp_path):
        assert str(document.PatientName) == str(dcmread(path).PatientName)


def test_a_universal_issuer_in_a_code_page_keeps_its_declaration(tmp_path):
    issuer = Dataset()
    issuer.update({"UniversalEntityID": "zürich.example", "UniversalEntityIDType": "DNS"})
    source = film(SpecificCharacterSet="ISO_IR 100", IssuerOfPatientIDQualifiersSequence=[issuer])
    for document in written(Report(ALGORITHM, [scored(source)]), tmp_path):
        assert document.IssuerOfPatientIDQualifiersSequence[0].UniversalEntityID == "zürich.example"


TEXT_TAGS = ["PatientName", "ReferringPhysicianName", "AccessionNumber", "StudyID", "StudyDescription"]
CODED_TAGS = ["PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "PatientAge"]


@settings(max_examples=25)
@given(
    st.fixed_dictionaries(
        {keyword: st.none() | st.text(max_size=90) for keyword in TEXT_TAGS}
        | {keyword: st.none() | st.text("0123456789.:-MFUY ", max_size=14) for keyword in CODED_TAGS}
        | {"PatientID": st.sampled_from([None, "", "=1+1", "../x", "<b>"])}
    )
)
def test_any_header_gives_a_valid_sr(tmp_path_factory, tags):
    source = film(SpecificCharacterSet="ISO_IR 192", **tags)
    path = tmp_path_factory.getbasetemp() / "sr"
    path.write_bytes(text_document(Report(ALGORITHM, [scored(source)])).content)
    assert_valid(path)
    assert dcmread(path).PatientID == (tags["PatientID"] or "")
