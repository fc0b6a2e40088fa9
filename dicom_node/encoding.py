"""Data sets as bytes. A sequence takes items that are already encoded, so what never changes is encoded once."""

from functools import lru_cache
from typing import Any

from pydicom import config
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.encaps import itemize_fragment
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import Tag

from dicom_node import IMPLEMENTATION_UID

_RECURRING = {
    tag
    for keyword, tag in keyword_dict.items()
    if dictionary_VR(tag) in ("CS", "US")
    or keyword.endswith(("CodeSequence", "TemplateSequence", "ClassUID", "SyntaxUID"))
}
"""The elements whose few values come again and again."""


def encoded(implicit: bool = False, /, **elements: Any) -> bytes:
    """Little endian and UTF-8. An element given as None is left out."""
    given = sorted((keyword_dict[name], value) for name, value in elements.items() if value is not None)
    return b"".join(
        (_recurring if tag in _RECURRING else _element)(tag, _frozen(value), implicit) for tag, value in given
    )


def _element(number: int, value: Any, implicit: bool) -> bytes:
    tag, vr, buffer = Tag(number), dictionary_VR(number)[:2], DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, implicit
    if vr == "SQ":
        items = b"".join(map(itemize_fragment, value))
        write_data_element(buffer, RawDataElement(tag, vr, len(items), items, 0, implicit, True))
    else:
        value = list(value) if isinstance(value, tuple) else value
        write_data_element(buffer, DataElement(tag, vr, value, validation_mode=config.IGNORE), ["UTF8"])
    return buffer.getvalue()


def _frozen(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


_recurring = lru_cache(2048)(_element)


def file_start(sop_class: str, sop_instance: str, syntax: str) -> bytes:
    """All that comes before the data set in a file."""
    meta = encoded(
        FileMetaInformationVersion=b"\0\1",
        MediaStorageSOPClassUID=sop_class,
        MediaStorageSOPInstanceUID=sop_instance,
        TransferSyntaxUID=syntax,
        ImplementationClassUID=IMPLEMENTATION_UID,
    )
    return bytes(128) + b"DICM" + encoded(FileMetaInformationGroupLength=len(meta)) + meta
