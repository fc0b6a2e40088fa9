"""An object's header, read leniently: a missing or broken element is an empty one."""

import datetime
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.datadict import keyword_dict
from pydicom.multival import MultiValue

from dicom_node import MANUFACTURER
from dicom_node.dataset.files import parse_header
from dicom_node.errors import IndexFileError, UnreadableError

INDEX_FILE = "not an image (a DICOMDIR)"
_REQUIRED = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID")
INHERITED_TEXT = (
    *("PatientID", "IssuerOfPatientID", "UniversalEntityID", "PatientName", "AccessionNumber", "StudyID"),
    *("ReferringPhysicianName", "StudyDescription"),
)
"""The elements of a result that come from its source, and that can be in any character set."""
_MISREAD = re.compile(r"[\x80-\xa0\ufffd]")
"""What bytes become when they are decoded by the wrong code page, and `printable` or the decoder then loses."""
_UNITS_A_YEAR = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1, "": 1}


@dataclass(frozen=True, repr=False)
class Header:
    dataset: Dataset
    _found: dict[str, list[str]] = field(default_factory=dict, compare=False)
    _stored: dict[str, bytes] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        for keyword in INHERITED_TEXT:  # pydicom forgets an element's bytes once it has decoded them.
            element = self.dataset.get_item(keyword_dict[keyword], keep_deferred=True)
            if element is not None and isinstance(element.value, bytes):
                self._stored[keyword] = element.value.rstrip(b" \0")

    @classmethod
    def read(cls, path: Path) -> "Header":
        """Raises UnreadableError unless the object says what it is and where it belongs."""
        with path.open("rb") as stream:
            header = cls(parse_header(stream))
        if header.dataset.file_meta.get("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
            raise IndexFileError(INDEX_FILE)
        for keyword in _REQUIRED:
            if not re.fullmatch(r"[!-\[\]-~]{1,128}", header.text(keyword)):
                raise UnreadableError(f"the object has no usable {keyword}")
        return header

    def values(self, keyword: str) -> list[str]:
        """The element's values that are not empty. Those of a code sequence are its codes and meanings.

        `Sequence.Keyword` names an element in a sequence's items.
        """
        return [value for value in self._all(keyword) if value]

    def text(self, keyword: str) -> str:
        return "\\".join(self._all(keyword))

    def stored(self, keyword: str) -> bytes:
        """One of `INHERITED_TEXT` as the sender wrote it, less its padding."""
        return self._stored.get(keyword) or self.text(keyword).encode()

    def exact(self, keyword: str) -> str:
        """An element's text or, where decoding loses some of it, its bytes spelt out. So two IDs never become one."""
        if not (stored := self._stored.get(keyword, b"")).isascii():
            with suppress(Exception):
                if not _MISREAD.search(str(self.dataset[keyword].value)):
                    return self.text(keyword)
            return stored.decode("ascii", "backslashreplace")
        return self.text(keyword)

    def _all(self, keyword: str) -> list[str]:
        if keyword not in self._found:
            self._found[keyword] = list(_values(self.dataset, keyword))
        return self._found[keyword]

    def date(self, keyword: str) -> datetime.date | None:
        with suppress(ValueError):
            return datetime.date.fromisoformat(re.sub(r"[./-]", "", self.text(keyword)))
        return None

    @property
    def sop_instance_uid(self) -> str:
        return self.text("SOPInstanceUID")

    @property
    def study_uid(self) -> str:
        return self.text("StudyInstanceUID")

    @property
    def patient(self) -> tuple[str, ...]:
        """What tells patients apart: the ID with its issuer or, with no ID, the name and birth date."""
        if patient_id := self.exact("PatientID"):
            return (patient_id, self.exact("IssuerOfPatientID"), self.universal_issuer.exact("UniversalEntityID"))
        return ("", self.exact("PatientName"), self.text("PatientBirthDate"))

    @cached_property
    def universal_issuer(self) -> "Header":
        with suppress(Exception):
            return Header(Dataset(self.dataset.IssuerOfPatientIDQualifiersSequence[0]))
        return Header(Dataset())

    @property
    def age_years(self) -> float | None:
        """The age at the study. Where the stated age and the dates disagree, the lower one."""
        ages = []
        if stated := re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", self.text("PatientAge").upper()):
            ages.append(int(stated[1]) / _UNITS_A_YEAR[stated[2]])
            if ages == [0] and stated[2] in ("Y", ""):  # What anonymisers write for "unknown".
                ages.clear()
        born, studied = self.date("PatientBirthDate"), self.study_date
        if born and studied and born <= studied:
            ages.append(studied.year - born.year - ((studied.month, studied.day) < (born.month, born.day)))
        return min(ages, default=None)

    @property
    def pixel_microns(self) -> float | None:
        """A pixel's width in the subject, if the header states it."""
        with suppress(ValueError, IndexError):
            if 0 < (microns := float(self.values("PixelSpacing")[-1]) * 1000) < math.inf:
                return microns
        return None

    @property
    def for_processing(self) -> bool:
        intent = f"{self.text('PresentationIntentType')} {uid.UID(self.text('SOPClassUID')).name}"
        return "FOR PROCESSING" in intent.upper()

    @property
    def ours(self) -> bool:
        return self.text("Manufacturer").lower() == MANUFACTURER

    @property
    def study_date(self) -> datetime.date | None:
        return self.date("StudyDate") or self.date("ContentDate")

    @cached_property
    def skip_reason(self) -> str | None:
        """Why no route may take this object, whatever the settings say."""
        if self.ours:
            return "one of wetread's own results"
        sop_class = uid.UID(self.text("SOPClassUID"))
        if "Image Storage" in sop_class.name or (sop_class.is_private and "Rows" in self.dataset):
            return None
        return f"not an image ({sop_class.name})"


def may_be_one_patient(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether two values of `Header.patient` are equal, but for an issuer that only one of them states."""
    if not first[0] or first[0] != second[0]:
        return first == second
    return all(one == other or not (one and other) for one, other in zip(first[1:], second[1:], strict=True))


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).strip()


def _values(dataset: Dataset, path: str) -> Iterator[str]:
    keyword, _, within = path.partition(".")
    if (tag := keyword_dict[keyword]) not in dataset.keys():  # noqa: SIM118
        return
    try:
        value = (element := dataset[tag]).value
    except Exception:  # Converted only now, and found broken: pydicom's errors are of many types.
        return
    for item in value if isinstance(value, MultiValue) or element.VR == "SQ" else [value]:
        if isinstance(item, Dataset):
            for inner in [within] if within else ["CodeValue", "CodeMeaning"]:
                yield from _values(item, inner)
        elif not within and item is not None and not isinstance(item, bytes):
            yield printable(str(item))
