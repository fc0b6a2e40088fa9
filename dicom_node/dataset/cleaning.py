"""The patient and study attributes that a result inherits from its source image (PS3.3 C.7.1.1 and C.7.2.1).

Headers are read leniently and results are written strictly. This is the one place between the two.
"""

import re

from pydicom import Dataset

from dicom_node.dataset.encoding import UTF_8, encoded, fill, from_bytes
from dicom_node.dataset.header import Header

_SHORT_STRING, _LONG_STRING = 16, 64
"""The longest values of the VRs SH and LO (PS3.5 6.2)."""
_ESCAPE = b"\x1b"
_IDENTITY = ("PatientID", "IssuerOfPatientID", "PatientName", "AccessionNumber", "StudyID")
"""The elements by which a PACS finds the patient and the order."""
_NAMES = ("PatientName", "ReferringPhysicianName")
_LIMITS = {"AccessionNumber": _SHORT_STRING, "StudyID": _SHORT_STRING, "StudyDescription": _LONG_STRING}
_TIME = r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?"


def clean(header: Header) -> dict[str, object]:
    """The values that a result inherits, by keyword, with their Specific Character Set. None means "leave it out".

    The IDs that a PACS files the result by are copied as they are, valid or not. Any other value is mended or emptied.
    """
    values: dict[str, object] = {
        "SpecificCharacterSet": UTF_8,
        "PatientID": header.stored("PatientID"),
        "IssuerOfPatientID": header.stored("IssuerOfPatientID") or None,
        "IssuerOfPatientIDQualifiersSequence": _issuer_qualifiers(header),
        "StudyInstanceUID": header.study_uid,
        **_mended(header),
    }
    if not _identity_is_utf_8(header):
        values |= _verbatim(header)
    return values


def demographics(header: Header) -> dict[str, str]:
    """What a result would say of the patient and the study, besides the IDs that it is filed by.

    Two headers can be compared by it, whatever their character sets.
    """
    inherited = Header(from_bytes(encoded(**clean(header))))
    return {keyword: inherited.exact(keyword) for keyword in _mended(header)}


def _issuer_qualifiers(header: Header) -> list[Dataset] | None:
    entity = header.universal_issuer.stored("UniversalEntityID")
    if not entity:
        return None
    entity_type = header.universal_issuer.text("UniversalEntityIDType") or "ISO"
    return [fill(Dataset(), UniversalEntityID=entity, UniversalEntityIDType=entity_type)]


def _identity_is_utf_8(header: Header) -> bool:
    """Whether the patient and the order keep their bytes, and their meaning, in a result that declares UTF-8."""
    if header.text("SpecificCharacterSet") == UTF_8:
        return all("\N{REPLACEMENT CHARACTER}" not in header.text(keyword) for keyword in _IDENTITY)
    identity = [header.stored(keyword) for keyword in _IDENTITY]
    identity.append(header.universal_issuer.stored("UniversalEntityID"))
    return all(map(_is_plain, identity))


def _is_plain(stored: bytes) -> bool:
    """Whether the bytes mean the same in every character set."""
    return stored.isascii() and _ESCAPE not in stored


def _verbatim(header: Header) -> dict[str, object]:
    """The source's own bytes, and the character set that it declares.

    The declaration may be wrong. Only the PACS knows how it reads those bytes, so it must get the same ones.
    """
    copied: dict[str, object] = {"SpecificCharacterSet": header.text("SpecificCharacterSet") or None}
    for keyword in (*_NAMES, *_LIMITS):
        stored = header.stored(keyword)
        if not _is_plain(stored):
            too_long = keyword in _LIMITS and len(stored) > _LIMITS[keyword]
            copied[keyword] = "" if too_long else stored
    return copied


def _mended(header: Header) -> dict[str, object]:
    """The values that are made valid, or emptied if they cannot be."""
    return {
        **{keyword: _name(header, keyword) for keyword in _NAMES},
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
    """The number if it fits a Short String, or else nothing. Never cut: a shortened number could be another order's."""
    return number if len(number.encode()) <= _SHORT_STRING and "\\" not in number else ""


def _name(header: Header, keyword: str) -> str:
    """The element's first name, cut to three component groups of five components each (PS3.5 6.2.1)."""
    first = next((name for name in header.text(keyword).split("\\") if name), "")
    groups = ["^".join(group.split("^")[:5]) for group in first.split("=")[:3]]
    return "=".join(map(_cut, groups))


def _cut(text: str) -> str:
    """The text, cut to fit a Long String. Validators and older archives count bytes, not characters."""
    return text.encode()[:_LONG_STRING].decode(errors="ignore")


def _matching(pattern: str, text: str) -> str:
    return text if re.fullmatch(pattern, text, re.ASCII) else ""
