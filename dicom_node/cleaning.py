"""Between lenient reading and strict writing: the valid patient and study attributes that a result inherits."""

import re

from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from dicom_node.header import Header

_IDENTITY = (
    "PatientID",
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "SOPInstanceUID",
)
_NAMES = ("PatientName", "ReferringPhysicianName")
_SHORT_STRING, _LONG_STRING = 16, 64


def clean(header: Header) -> Dataset:
    """What files the result is copied as it is, valid or not. Any other value is mended or left empty."""
    source = Dataset()
    source.SpecificCharacterSet = "ISO_IR 192"
    # highdicom looks the class up to see what to copy, and knows no retired or private one.
    source.SOPClassUID = SecondaryCaptureImageStorage
    for keyword in _IDENTITY:
        setattr(source, keyword, header.text(keyword))
    if issuer := header.text("IssuerOfPatientID"):
        source.IssuerOfPatientID = issuer
    if entity := header.universal_issuer.text("UniversalEntityID"):
        qualifiers = Dataset()
        qualifiers.UniversalEntityID = entity
        qualifiers.UniversalEntityIDType = header.universal_issuer.text("UniversalEntityIDType") or "ISO"
        source.IssuerOfPatientIDQualifiersSequence = [qualifiers]
    for keyword in _NAMES:
        setattr(source, keyword, _name(header, keyword))
    for keyword in ("PatientBirthDate", "StudyDate"):
        day = header.date(keyword)
        setattr(source, keyword, day.strftime("%Y%m%d") if day and 1000 <= day.year < 3000 else "")
    for keyword in ("AccessionNumber", "StudyID"):
        # Never cut: a shortened number could be another order's.
        text = header.text(keyword)
        setattr(source, keyword, text if len(text.encode()) <= _SHORT_STRING and "\\" not in text else "")
    source.StudyTime = _matching(
        r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", header.text("StudyTime").replace(":", "")
    )
    source.PatientSex = _matching("[MFO]", header.text("PatientSex").upper()[:1])
    if description := header.text("StudyDescription"):
        source.StudyDescription = _cut(description.replace("\\", "/"))
    return source


def _name(header: Header, keyword: str) -> str:
    first = next(iter(header.values(keyword)), "")
    return "=".join(_cut("^".join(group.split("^")[:5])) for group in first.split("=")[:3])


def _cut(text: str) -> str:
    """Validators and older archives count bytes, not characters."""
    return text.encode()[:_LONG_STRING].decode(errors="ignore")


def _matching(pattern: str, text: str) -> str:
    return text if re.fullmatch(pattern, text, re.ASCII) else ""
