import pytest
from pydicom import Dataset

from tests.support.films import film, header_of
from worker.routes import DEFAULT_ROUTES, Route

UNLABELLED = {"BodyPartExamined": None, "SpecificCharacterSet": "ISO_IR 192"}


@pytest.mark.parametrize(
    ("tags", "taken"),
    [
        ({}, True),
        ({"Modality": "DX", "BodyPartExamined": " chest "}, True),
        ({"BodyPartExamined": "THORAX"}, True),
        ({"BodyPartExamined": ""}, True),
        (UNLABELLED | {"StudyDescription": "XR CHEST 2V"}, True),
        (UNLABELLED | {"SeriesDescription": "Thorax p.a."}, True),
        (UNLABELLED | {"StudyDescription": "胸部正位"}, True),
        (UNLABELLED | {"StudyDescription": "Chest and abdomen"}, True),
        (UNLABELLED | {"StudyDescription": "XR KNEE LEFT"}, False),
        (UNLABELLED | {"StudyDescription": "Thoracic spine"}, False),
        ({"BodyPartExamined": "ABDOMEN", "StudyDescription": "Chest and abdomen"}, False),
        ({"Modality": "CT"}, False),
        ({"Modality": None}, False),
    ],
)
def test_default_routes(tags, taken):
    header = header_of(film(**tags))
    assert any(route.takes(header) for route in DEFAULT_ROUTES) is taken


@pytest.mark.parametrize(
    ("rule", "taken"),
    [
        ({"tags": {"StationName": "*"}}, False),
        ({"tags": {"StationName|Modality": "c?"}}, True),
        ({"tags": {"ImageType": "PRIMARY"}}, True),
        ({"tags": {"AnatomicRegionSequence": "51185008"}}, True),
        ({"tags": {"Modality": "CR", "PatientSex": "M"}}, False),
        ({"unless": {"Modality": "CR", "PatientSex": "M"}}, False),
        ({"missing": "StationName"}, True),
        ({"calling_ae": ["ER", "PACS"], "called_ae": "WETREAD"}, True),
        ({"calling_ae": "ER"}, False),
        ({"called_ae": "CHEST"}, False),
    ],
)
def test_rules(rule, taken):
    region = Dataset()
    region.CodeValue = "51185008"
    header = header_of(film(ImageType=["ORIGINAL", "PRIMARY"], AnatomicRegionSequence=[region]))
    assert Route(name="rule", model="chest", **rule).takes(header, "PACS", "WETREAD") is taken
