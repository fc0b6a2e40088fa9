from io import BytesIO

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydicom import Dataset, uid
from pydicom.filereader import read_dataset

from dicom_node.dataset import encoding
from dicom_node.dataset.cleaning import clean
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError
from tests.support.films import encoded, film, header_of, saved


def qualifiers(entity):
    item = Dataset()
    item.UniversalEntityID, item.UniversalEntityIDType = entity, "ISO"
    return [item]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ({}, {"PatientName": "Married^Name"}, True),
        ({"PatientID": "7"}, {"PatientID": " 7 "}, True),
        ({"PatientID": "7"}, {"PatientID": "07"}, False),
        ({"IssuerOfPatientID": "NORTH"}, {"IssuerOfPatientID": "SOUTH"}, False),
        ({}, {"IssuerOfPatientIDQualifiersSequence": qualifiers("1.2.3")}, False),
        ({"PatientID": ""}, {"PatientID": None}, True),
        ({"PatientID": ""}, {"PatientID": "", "PatientName": "Other^One"}, False),
    ],
)
def test_who_is_the_same_patient(first, second, same):
    assert (header_of(film(**first)).patient == header_of(film(**second)).patient) is same


def test_a_result_inherits_the_whole_identity():
    header = header_of(film(IssuerOfPatientID="NORTH", IssuerOfPatientIDQualifiersSequence=qualifiers("1.2.3")))
    assert (
        Header(read_dataset(BytesIO(encoding.encoded(**clean(header))), False, True)).patient
        == header.patient
        == ("PID-77413", "NORTH", "1.2.3")
    )


@pytest.mark.parametrize(
    ("tags", "years"),
    [
        ({"PatientAge": "045Y", "PatientBirthDate": ""}, 45),
        ({"PatientAge": "45", "PatientBirthDate": ""}, 45),
        ({"PatientAge": "018M", "PatientBirthDate": ""}, 1.5),
        ({"PatientAge": "000Y", "PatientBirthDate": "00000000"}, None),
        ({"PatientBirthDate": "20060131"}, 18),
        ({"PatientBirthDate": "20060201"}, 17),
        ({"PatientBirthDate": "20200131", "PatientAge": "040Y"}, 4),
    ],
)
def test_age(tags, years):
    assert header_of(film(**tags)).age_years == years


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({}, None),
        ({"SOPClassUID": "1.2.3.4.5"}, None),
        ({"Manufacturer": "wetread"}, "one of wetread's own results"),
        ({"SOPClassUID": uid.EncapsulatedPDFStorage}, "not an image (Encapsulated PDF Storage)"),
    ],
)
def test_what_no_route_may_take(tags, reason):
    assert header_of(film(**tags)).skip_reason == reason


def test_an_object_with_no_study_is_unreadable(tmp_path):
    with pytest.raises(UnreadableError, match="StudyInstanceUID"):
        Header.read(saved(film(StudyInstanceUID=None), tmp_path))


WHOLE = encoded(film())[:1200]


@example({163: 0})  # The file meta information has an unknown VR.
@given(st.dictionaries(st.integers(132, 900), st.integers(0, 255), min_size=1, max_size=6))
def test_a_damaged_header_is_cleaned_or_unreadable(tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(bytes(changes.get(index, byte) for index, byte in enumerate(WHOLE)))
    try:
        header = Header.read(path)
    except UnreadableError:
        return
    assert clean(header)["StudyInstanceUID"] == header.study_uid
    assert header.age_years is None or header.age_years >= 0
