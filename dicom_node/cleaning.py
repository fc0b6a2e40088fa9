"""Between lenient reading and strict writing: the valid patient and study attributes that a result inherits."""

import re

from dicom_node.encoding import encoded
from dicom_node.header import Header

_SHORT_STRING, _LONG_STRING = 16, 64
_TIME = r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?"


def clean(header: Header) -> dict[str, object]:
    """What files the result is copied as it is, valid or not. Any other value is mended or left empty."""
    entity, entity_type = map(header.universal_issuer.text, ("UniversalEntityID", "UniversalEntityIDType"))
    qualifiers = encoded(UniversalEntityID=entity, UniversalEntityIDType=entity_type or "ISO") if entity else None
    return {
        "PatientID": header.text("PatientID"),
        "IssuerOfPatientID": header.text("IssuerOfPatientID") or None,
        "IssuerOfPatientIDQualifiersSequence": qualifiers and [qualifiers],
        "StudyInstanceUID": header.study_uid,
        **{keyword: _name(header, keyword) for keyword in ("PatientName", "ReferringPhysicianName")},
        **{keyword: _day(header, keyword) for keyword in ("PatientBirthDate", "StudyDate")},
        **{keyword: _whole(header.text(keyword)) for keyword in ("AccessionNumber", "StudyID")},
        "StudyTime": _matching(_TIME, header.text("StudyTime").replace(":", "")),
        "PatientSex": _matching("[MFO]", header.text("PatientSex").upper()[:1]),
        "StudyDescription": _cut(header.text("StudyDescription").replace("\\", "/")) or None,
    }


def _day(header: Header, keyword: str) -> str:
    day = header.date(keyword)
    return day.strftime("%Y%m%d") if day and 1000 <= day.year < 3000 else ""


def _whole(number: str) -> str:
    """Never cut: a shortened number could be another order's."""
    return number if len(number.encode()) <= _SHORT_STRING and "\\" not in number else ""


def _name(header: Header, keyword: str) -> str:
    first = next(iter(header.values(keyword)), "")
    return "=".join(_cut("^".join(group.split("^")[:5])) for group in first.split("=")[:3])


def _cut(text: str) -> str:
    """Validators and older archives count bytes, not characters."""
    return text.encode()[:_LONG_STRING].decode(errors="ignore")


def _matching(pattern: str, text: str) -> str:
    return text if re.fullmatch(pattern, text, re.ASCII) else ""
