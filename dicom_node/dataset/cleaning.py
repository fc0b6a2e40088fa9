"""Between lenient reading and strict writing: the valid patient and study attributes that a result inherits."""

import re
from io import BytesIO

from pydicom.filereader import read_dataset

from dicom_node.dataset.encoding import UTF_8, encoded
from dicom_node.dataset.header import Header

_SHORT_STRING, _LONG_STRING = 16, 64
_ESCAPE = b"\x1b"
_IDENTITY = ("PatientID", "IssuerOfPatientID", "PatientName", "AccessionNumber", "StudyID")
_LIMITS = {"AccessionNumber": _SHORT_STRING, "StudyID": _SHORT_STRING, "StudyDescription": _LONG_STRING}
_TIME = r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?"


def clean(header: Header) -> dict[str, object]:
    """The attributes, with their Specific Character Set.

    What files the result is copied as it is, valid or not. Any other value is mended or left empty.
    """
    entity = header.universal_issuer.stored("UniversalEntityID")
    entity_type = header.universal_issuer.text("UniversalEntityIDType")
    qualifiers = encoded(UniversalEntityID=entity, UniversalEntityIDType=entity_type or "ISO") if entity else None
    filing = {
        "SpecificCharacterSet": UTF_8,
        "PatientID": header.stored("PatientID"),
        "IssuerOfPatientID": header.stored("IssuerOfPatientID") or None,
        "IssuerOfPatientIDQualifiersSequence": qualifiers and [qualifiers],
        "StudyInstanceUID": header.study_uid,
    }
    return filing | _mended(header) | ({} if _identity_is_utf_8(header) else _verbatim(header))


def demographics(header: Header) -> dict[str, str]:
    """What a result would say of the patient and the study, besides the ID that files it, in any character set."""
    carried = Header(read_dataset(BytesIO(encoded(**clean(header))), is_implicit_VR=False, is_little_endian=True))
    return {keyword: carried.exact(keyword) for keyword in _mended(header)}


def _identity_is_utf_8(header: Header) -> bool:
    """Whether the patient and the order keep their bytes, and their meaning, in a result that declares UTF-8."""
    if header.text("SpecificCharacterSet") == UTF_8:
        return all("\N{REPLACEMENT CHARACTER}" not in header.text(keyword) for keyword in _IDENTITY)
    return all(_is_plain(header.stored(keyword)) for keyword in _IDENTITY)


def _is_plain(stored: bytes) -> bool:
    """Whether the bytes mean the same in every character set."""
    return stored.isascii() and _ESCAPE not in stored


def _verbatim(header: Header) -> dict[str, object]:
    """The source's own bytes and declaration. That may be wrong, and only the PACS knows how it reads them."""
    copied: dict[str, object] = {"SpecificCharacterSet": header.text("SpecificCharacterSet") or None}
    for keyword in ("PatientName", "ReferringPhysicianName", *_LIMITS):
        if not _is_plain(stored := header.stored(keyword)):
            copied[keyword] = stored if len(stored) <= _LIMITS.get(keyword, len(stored)) else ""
    return copied


def _mended(header: Header) -> dict[str, object]:
    return {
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
