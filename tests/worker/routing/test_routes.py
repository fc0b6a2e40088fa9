import json
from datetime import date

import pytest
from pydicom import Dataset, uid

from tests.support.films import film, header_of, saved
from tests.support.slides import item
from worker.routing.defaults import DEFAULT_ROUTES
from worker.routing.rules import Route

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
        ({"BodyPartExamined": "PECHO", "StudyDescription": "Chest and abdomen"}, True),
        ({"BodyPartExamined": "OTHER"}, True),
        ({"BodyPartExamined": "胸部".encode("gbk").decode("latin-1")}, True),
        ({"BodyPartExamined": "BRUSTKORB", "StudyDescription": "Handheld, nach Behandl."}, True),
        ({"BodyPartExamined": "OTHER", "StudyDescription": "XR HAND_LEFT"}, False),
        *(({"BodyPartExamined": part}, False) for part in ("LSPINE", "HIP", "LEG", "UP_EXTREMITY", "BREAST", "RIBS")),
        ({"Modality": "DR"}, True),
        ({"Modality": "CT"}, False),
        ({"Modality": None}, False),
    ],
)
def test_default_routes(tags, taken):
    header = header_of(film(**tags))
    assert any(not route.objection(header) for route in DEFAULT_ROUTES) is taken


def specimen(description, meaning=None):
    structure = {"PrimaryAnatomicStructureSequence": [item(CodeMeaning=meaning)]} if meaning else {}
    return {"SpecimenDescriptionSequence": [item(SpecimenShortDescription=description, **structure)]}


@pytest.mark.parametrize(
    ("tags", "called", "taken"),
    [
        ({"BodyPartExamined": "COLON"}, "WETREAD", True),
        (specimen("Biopsy", "Sigmoid colon"), "WETREAD", True),
        (specimen("rectal polyp"), "WETREAD", True),
        ({}, "WETREAD_COLON", True),
        ({}, "WETREAD", False),
        ({"StudyDescription": "Colon resection"}, "WETREAD", False),
        (specimen("Direct smear"), "WETREAD", False),
        (specimen("Liver, from colon cancer"), "WETREAD", False),
        (specimen("Block 7", "Lymph node") | {"BodyPartExamined": "COLON"}, "WETREAD", False),
        (specimen("Lymph node"), "WETREAD_COLON", False),
        ({"BodyPartExamined": "COLON", "Modality": "ES"}, "WETREAD", False),
    ],
)
def test_the_colon_model_needs_evidence_of_colon(tags, called, taken):
    header = header_of(film(**{"Modality": "SM", "BodyPartExamined": None} | tags))
    assert {route.model for route in DEFAULT_ROUTES if not route.objection(header, "PACS", called)} == (
        {"colon"} if taken else set()
    )


@pytest.mark.parametrize(
    ("tags", "called", "model"),
    [
        ({"StudyDescription": "Small bowel CAPSULE ENDOSCOPY"}, "WETREAD", "capsule"),
        ({"ManufacturerModelName": "PillCam SB3", "Modality": "OT"}, "WETREAD", "capsule"),
        ({"ProcedureCodeSequence": [item(CodeMeaning="Endoscopy by capsule")]}, "WETREAD", "capsule"),
        ({}, "WETREAD_CAPSULE", "capsule"),
        ({"BodyPartExamined": "SMALLINTESTINE"}, "WETREAD", None),
        ({"StudyDescription": "Colonoscopy"}, "WETREAD_CAPSULE", None),
        ({"StudyDescription": "Colonoscopy after capsule endoscopy"}, "WETREAD", None),
        ({"StudyDescription": "Shoulder capsule release"}, "WETREAD", None),
        ({"StudyDescription": "Capsule endoscopy", "Modality": "CT"}, "WETREAD", None),
        ({"SOPClassUID": uid.DermoscopicPhotographyImageStorage, "Modality": "DMS"}, "WETREAD", "skin"),
        ({"SOPClassUID": uid.VLPhotographicImageStorage, "BodyPartExamined": "SKIN"}, "WETREAD", None),
        ({}, "WETREAD_SKIN", None),
        ({"Modality": "DX", "BodyPartExamined": "ABDOMEN"}, "WETREAD_CHEST", "chest chest-report"),
    ],
)
def test_the_other_models_need_evidence_or_their_own_title(tags, called, model):
    usual = {"SOPClassUID": uid.VLEndoscopicImageStorage, "Modality": "ES", "BodyPartExamined": None}
    header = header_of(film(**usual | tags))
    assert " ".join(route.model for route in DEFAULT_ROUTES if not route.objection(header, "PACS", called)) == (
        model or ""
    )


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
        ({"max_age_days": (date.today() - date(2024, 1, 31)).days + 1}, True),
        ({"max_age_days": 30}, False),
        ({"called_ae": "CHEST"}, False),
    ],
)
def test_rules(rule, taken):
    region = Dataset()
    region.CodeValue = "51185008"
    header = header_of(film(ImageType=["ORIGINAL", "PRIMARY"], AnatomicRegionSequence=[region]))
    assert (Route(name="rule", model="chest", **rule).objection(header, "PACS", "WETREAD") is None) is taken


def test_the_route_tester_says_which_takes_each_file_and_why_the_others_do_not(make_site, tmp_path):
    site, files = make_site(), [saved(film(), tmp_path), saved(film(BodyPartExamined="[b]KNEE"), tmp_path)]
    status, said = site.command("routes", "test", *files, "--called-ae", "WETREAD_CHEST", "--json")
    chest, knee = ({row["route"]: row["reason"] for row in json.loads(line)["routes"]} for line in said.splitlines())
    assert (status, [name for name, reason in chest.items() if not reason]) == (0, ["chest", "draft"])
    assert chest["chest-called"] == "it fits, but 'chest' comes first"
    assert chest["chest-described"].startswith("it has no AnatomicRegionSequence or SeriesDescription")
    assert chest["skin-called"] == "it was not sent to WETREAD_SKIN"
    assert knee["chest-unlabelled"] == "BodyPartExamined is '[b]KNEE', which the route rules out"
    assert knee["chest-called"] is None
    status, said = site.command("routes", "test", files[1], __file__)
    assert status == 1
    for phrase in (
        "taken by no route",
        "BodyPartExamined is '[b]KNEE', and the route wants *chest*",
        "not a DICOM file",
    ):
        assert phrase in said
