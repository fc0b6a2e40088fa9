from datetime import date

import pytest

from dicom_node.dataset.attributes.age import age_in_years
from dicom_node.dataset.attributes.views import stated_views
from dicom_node.dataset.header import Header
from tests.support.films import film, header_of
from tests.support.hospital_films import item

UNDATED = {"StudyDate": "", "PatientBirthDate": "20120102"}


@pytest.mark.parametrize(
    ("written", "years"),
    [
        ("045Y", 45),
        ("45", 45),
        ("5 yrs", 5),
        ("5y", 5),
        ("7 Years", 7),
        ("2y 6m", 2),
        ("5 Jahre", 5),
        ("9 ans", 9),
        ("018M", 1.5),
        ("18 months", 1.5),
        ("6 wks", 6 / 52.18),
        ("003D", 3 / 365.25),
        ("000D", None),
        ("000Y", None),
        ("unknown", None),
    ],
)
def test_a_stated_age(written, years):
    assert age_in_years(header_of(film(PatientAge=written, PatientBirthDate=""))) == years


@pytest.mark.parametrize(
    ("tags", "years"),
    [
        ({"PatientBirthDate": "20060131"}, 18),
        ({"PatientBirthDate": "20060201"}, 17),
        ({"PatientBirthDate": "2016"}, 7),
        (UNDATED | {"SeriesDate": "20240311"}, 12),
        (UNDATED | {"AcquisitionDate": "2024.03.11"}, 12),
        (UNDATED | {"AcquisitionDateTime": "20240311101010+0100"}, 12),
        (UNDATED | {"InstanceCreationDate": "20240311"}, 12),
        (UNDATED | {"AcquisitionDate": "20240311", "ContentDate": "20340311"}, 12),
        (UNDATED | {"StudyDate": "19000101", "SeriesDate": "20240311"}, 12),
        ({"StudyDate": "", "PatientBirthDate": f"{date.today().year - 9}0101"}, 9),
        ({"StudyDate": "19700101", "PatientBirthDate": "19580714", "SeriesDate": "20240131"}, 65),
        *(({"PatientAge": placeholder}, 72) for placeholder in ("000D", "000W", "000M", "000Y", "0")),
        ({"PatientBirthDate": "20240131"}, 0),
        ({"PatientBirthDate": "20240131", "PatientAge": "067Y"}, 67),
        ({"PatientBirthDate": "19000101", "PatientAge": "005Y"}, 5),
        ({"PatientBirthDate": "20200131", "PatientAge": "040Y"}, 4),
    ],
)
def test_every_date_counts_and_no_placeholder_does(tags, years):
    assert age_in_years(header_of(film(**tags))) == years


@pytest.mark.parametrize(
    ("code", "meaning", "views"),
    [
        ("399173006", "seitlich", {"LL"}),
        ("R-10232", "", {"RL"}),
        ("X17", "Chest, lateral", {"LATERAL"}),
        ("399135007", "left anterior oblique", {"LAO", "OBLIQUE"}),
        ("272479007", "postero-anterior", set()),
        ("X18", "Chest PA and lateral", set()),
        ("X19", "bilateral", set()),
    ],
)
def test_a_view_code_counts(code, meaning, views):
    header = Header(film(ViewCodeSequence=[item(CodeValue=code, CodeMeaning=meaning)]))
    assert set(stated_views(header)) == views


def test_a_view_position_in_words_counts():
    assert "LATERAL" in stated_views(header_of(film(ViewPosition="left lat")))
