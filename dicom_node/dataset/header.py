"""An object's header, read leniently: a missing or broken element counts as an empty one."""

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
    "PatientID",
    "IssuerOfPatientID",
    "UniversalEntityID",
    "PatientName",
    "AccessionNumber",
    "StudyID",
    "ReferringPhysicianName",
    "StudyDescription",
)
"""The text elements that a result copies from its source. They can be in any character set (PS3.5 6.1)."""
_MISREAD = re.compile(r"[\x80-\xa0\ufffd]")
"""The characters that a wrong character set produces. The decoder or `printable` loses their original bytes."""
_UNITS_A_YEAR = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1, "": 1}


@dataclass(frozen=True, repr=False)
class Header:
    """A view of a data set that gives every element as clean text, and never fails on a broken one.

    It has no `repr`, so that a traceback or a log cannot show the patient.
    """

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
        """Read a file's header. Raises `UnreadableError` if its class, instance, study or series UID is unusable."""
        with path.open("rb") as stream:
            header = cls(parse_header(stream))
        if cls(header.dataset.file_meta).text("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
            raise IndexFileError(INDEX_FILE)
        for keyword in _REQUIRED:
            if not re.fullmatch(r"[!-\[\]-~]{1,128}", header.text(keyword)):
                raise UnreadableError(f"the object has no usable {keyword}")
        return header

    def values(self, keyword: str) -> list[str]:
        """Return an element's values that are not empty. For a code sequence, they are its codes and meanings.

        `Sequence.Keyword` names an element in the items of a sequence.
        """
        return [value for value in self._all(keyword) if value]

    def text(self, keyword: str) -> str:
        """Return an element's values as one string, with backslashes between them."""
        return "\\".join(self._all(keyword))

    def stored(self, keyword: str) -> bytes:
        """Return an element of `INHERITED_TEXT` in the bytes that the sender wrote, without their padding."""
        return self._stored.get(keyword) or self.text(keyword).encode()

    def exact(self, keyword: str) -> str:
        """Return an element's text, or its escaped bytes if decoding would lose some of them.

        So two different patient IDs never become equal.
        """
        stored = self._stored.get(keyword, b"")
        if stored.isascii():
            return self.text(keyword)
        with suppress(Exception):  # A broken element: pydicom's errors are of many types.
            if not _MISREAD.search(str(self.dataset[keyword].value)):
                return self.text(keyword)
        return stored.decode("ascii", "backslashreplace")

    def _all(self, keyword: str) -> list[str]:
        if keyword not in self._found:
            self._found[keyword] = list(_values(self.dataset, keyword))
        return self._found[keyword]

    def date(self, keyword: str) -> datetime.date | None:
        """Return a DA element as a date, or None if it is empty or invalid. Separators are allowed."""
        with suppress(ValueError):
            return datetime.date.fromisoformat(re.sub(r"[./-]", "", self.text(keyword)))
        return None

    @property
    def sop_instance_uid(self) -> str:
        """The SOP Instance UID."""
        return self.text("SOPInstanceUID")

    @property
    def study_uid(self) -> str:
        """The Study Instance UID."""
        return self.text("StudyInstanceUID")

    @cached_property
    def patient(self) -> tuple[str, ...]:
        """The key that tells patients apart: the ID and its issuer or, if there is no ID, the name and birth date."""
        if patient_id := self.exact("PatientID"):
            return (patient_id, self.exact("IssuerOfPatientID"), self.universal_issuer.exact("UniversalEntityID"))
        return ("", self.exact("PatientName"), self.text("PatientBirthDate"))

    @cached_property
    def universal_issuer(self) -> "Header":
        """The first item of Issuer of Patient ID Qualifiers Sequence, or an empty header."""
        with suppress(Exception):
            return Header(Dataset(self.dataset.IssuerOfPatientIDQualifiersSequence[0]))
        return Header(Dataset())

    @property
    def age_years(self) -> float | None:
        """The patient's age at the study. If the stated age and the dates disagree, it is the lower one.

        `attributes.age` looks in more places. This rule stays, because stored results are replayed with it.
        """
        ages: list[float] = []
        if stated := re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", self.text("PatientAge").upper()):
            number, unit = int(stated[1]), stated[2]
            if number or unit not in ("Y", ""):  # Anonymisers write 0 years for "unknown".
                ages.append(number / _UNITS_A_YEAR[unit])
        born, studied = self.date("PatientBirthDate"), self.study_date
        if born and studied and born <= studied:
            ages.append(whole_years(born, studied))
        return min(ages, default=None)

    @property
    def pixel_microns(self) -> float | None:
        """The width of a pixel in microns, from Pixel Spacing. None if that is missing or invalid."""
        with suppress(ValueError, IndexError):
            microns = float(self.values("PixelSpacing")[-1]) * 1000
            if 0 < microns < math.inf:
                return microns
        return None

    @property
    def for_processing(self) -> bool:
        """Whether this is a raw FOR PROCESSING image, by its Presentation Intent Type or its SOP class."""
        intent = f"{self.text('PresentationIntentType')} {uid.UID(self.text('SOPClassUID')).name}"
        return "FOR PROCESSING" in intent.upper()

    @cached_property
    def ours(self) -> bool:
        """Whether wetread made this object."""
        return self.text("Manufacturer").lower() == MANUFACTURER

    @property
    def study_date(self) -> datetime.date | None:
        """The Study Date, or else the Content Date."""
        return self.date("StudyDate") or self.date("ContentDate")

    @cached_property
    def skip_reason(self) -> str | None:
        """The reason why no route may take this object, whatever the settings say. None if a route may take it."""
        if self.ours:
            return "one of wetread's own results"
        sop_class = uid.UID(self.text("SOPClassUID"))
        if "Image Storage" in sop_class.name or (sop_class.is_private and "Rows" in self.dataset):
            return None
        return f"not an image ({sop_class.name})"


def may_be_one_patient(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether two values of `Header.patient` are equal, apart from an issuer that only one of them states."""
    if not first[0] or first[0] != second[0]:
        return first == second
    return all(one == other or not (one and other) for one, other in zip(first[1:], second[1:], strict=True))


def whole_years(born: datetime.date, day: datetime.date) -> int:
    """Return a person's age on a day, in completed years."""
    years = day.year - born.year
    if (day.month, day.day) < (born.month, born.day):
        return years - 1
    return years


def printable(text: str) -> str:
    """Replace control characters with spaces, and strip the text."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).strip()


def _values(dataset: Dataset, path: str) -> Iterator[str]:
    keyword, _, within = path.partition(".")
    tag = keyword_dict[keyword]
    if tag not in dataset.keys():  # noqa: SIM118
        return
    try:
        element = dataset[tag]
    except Exception:  # pydicom converts an element only now, and its errors are of many types.
        return
    has_many = isinstance(element.value, MultiValue) or element.VR == "SQ"
    items = element.value if has_many else [element.value]
    inner_paths = [within] if within else ["CodeValue", "CodeMeaning"]
    for item in items:
        if isinstance(item, Dataset):
            for inner in inner_paths:
                yield from _values(item, inner)
        elif not within and item is not None and not isinstance(item, bytes):
            yield printable(str(item))
