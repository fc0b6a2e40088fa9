"""The part of an image's header that a result document keeps."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, ConfigDict, GetPydanticSchema
from pydantic_core import core_schema
from pydicom import Dataset

from dicom_node.dataset.header import INHERITED_TEXT, Header
from dicom_node.imaging.films.orientation import SPACINGS

RECORDED = (
    *INHERITED_TEXT,
    *("SpecificCharacterSet", "TimezoneOffsetFromUTC", "UniversalEntityIDType"),
    *("PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime"),
    *("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber"),
    *("FrameOfReferenceUID", "ContainerIdentifier"),
    *("Rows", "Columns", *SPACINGS),
)
"""The keywords of the elements that results use."""


class HeaderRecord(BaseModel):
    """The recorded elements of one header, by keyword. Empty elements are left out."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", hide_input_in_errors=True)

    text: dict[str, str] = {}
    """Each element, decoded."""
    stored: dict[str, bytes] = {}
    """The sender's own bytes, where they are not the text in UTF-8."""
    exact: dict[str, str] = {}
    """`Header.exact`, where decoding lost something."""
    universal_issuer: "HeaderRecord | None" = None
    """The item of the Issuer of Patient ID Qualifiers Sequence."""

    @classmethod
    def of(cls, header: Header) -> "HeaderRecord":
        """Records a header."""
        record = cls._of_elements(header)
        if header.universal_issuer.stored("UniversalEntityID"):
            record.universal_issuer = cls._of_elements(header.universal_issuer)
        return record

    @classmethod
    def _of_elements(cls, header: Header) -> "HeaderRecord":
        record = cls()
        for keyword in RECORDED:
            if header.text(keyword):
                record.text[keyword] = header.text(keyword)
        for keyword in INHERITED_TEXT:
            if header.stored(keyword) != header.text(keyword).encode():
                record.stored[keyword] = header.stored(keyword)
            if header.exact(keyword) != header.text(keyword):
                record.exact[keyword] = header.exact(keyword)
        return record


@dataclass(frozen=True, repr=False)
class RecordedHeader(Header):
    """A header that answers from its record, exactly as the original did.

    Asking for an element that is not in `RECORDED` raises KeyError, so that it cannot pass for an empty one.
    """

    dataset: Dataset = field(default_factory=Dataset)
    record: HeaderRecord = field(default_factory=HeaderRecord)

    def text(self, keyword: str) -> str:
        """The element's values, joined by backslashes."""
        if keyword not in RECORDED:
            raise KeyError(f"a result document does not keep {keyword}")
        return self.record.text.get(keyword, "")

    def values(self, keyword: str) -> list[str]:
        """The element's values that are not empty."""
        return [value for value in self.text(keyword).split("\\") if value]

    def stored(self, keyword: str) -> bytes:
        """The element as the sender wrote it, less its padding."""
        return self.record.stored.get(keyword, self.text(keyword).encode())

    def exact(self, keyword: str) -> str:
        """The element's text or, where decoding lost some of it, its bytes spelt out."""
        return self.record.exact.get(keyword, self.text(keyword))

    @cached_property
    def universal_issuer(self) -> Header:
        """The item of the Issuer of Patient ID Qualifiers Sequence, or an empty header."""
        return RecordedHeader(record=self.record.universal_issuer or HeaderRecord())


RecordableHeader = Annotated[
    Header,
    GetPydanticSchema(
        lambda _, schema_of: core_schema.no_info_after_validator_function(
            lambda record: RecordedHeader(record=record),
            schema_of(HeaderRecord),
            serialization=core_schema.plain_serializer_function_ser_schema(HeaderRecord.of),
        )
    ),
]
"""A header that pydantic writes as a `HeaderRecord`, and reads back as a `RecordedHeader`."""
