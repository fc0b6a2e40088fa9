"""Data sets as bytes. A sequence takes items that are already encoded, so what never changes is encoded once."""

import struct
import unicodedata
from functools import lru_cache
from io import BytesIO
from typing import Any

from pydicom import config
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.encaps import generate_fragments, itemize_fragment
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import data_element_generator, read_dataset, read_preamble
from pydicom.filewriter import write_data_element
from pydicom.tag import Tag
from pydicom.uid import ImplicitVRLittleEndian
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from dicom_node import IMPLEMENTATION_UID

UTF_8 = "ISO_IR 192"
_RECURRING = {
    tag
    for keyword, tag in keyword_dict.items()
    if dictionary_VR(tag) in ("CS", "US")
    or keyword.endswith(("CodeSequence", "TemplateSequence", "ClassUID", "SyntaxUID"))
}
"""The elements whose few values come again and again."""


def encoded(implicit: bool = False, /, **elements: Any) -> bytes:
    """Little endian and UTF-8. An element given as None is left out, and text given as bytes is not touched."""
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


def in_ascii(value: object) -> object:
    """An element's value, which may be a list of encoded items, with all its text in ASCII.

    Accents are dropped, and any other character becomes a question mark.
    """
    if isinstance(value, str):
        letters = (letter for letter in unicodedata.normalize("NFD", value) if not unicodedata.combining(letter))
        return "".join(letters).encode("ascii", "replace").decode()
    if isinstance(value, list | tuple):
        return [_item_in_ascii(one) if isinstance(one, bytes) else in_ascii(one) for one in value]
    return value


def _item_in_ascii(item: bytes) -> bytes:
    stream, elements, start = BytesIO(item), [], 0
    for element in data_element_generator(stream, is_implicit_VR=False, is_little_endian=True):
        if element.VR == "SQ" and element.value:
            elements.append(_element(element.tag, in_ascii(list(generate_fragments(element.value))), False))
        elif element.VR in CUSTOMIZABLE_CHARSET_VR and element.value and not element.value.isascii():
            elements.append(_element(element.tag, in_ascii(element.value.decode().rstrip()), False))
        else:
            elements.append(item[start : stream.tell()])
        start = stream.tell()
    return b"".join(elements)


def as_implicit_vr(content: bytes) -> bytes:
    """One of our own files in Implicit VR. Only the elements' headers change.

    pydicom would decode every value, which is slow for a large SR and spoils a name in a misdeclared character set.
    """
    stream = BytesIO(content)
    read_preamble(stream, force=False)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    start = file_start(meta.MediaStorageSOPClassUID, meta.MediaStorageSOPInstanceUID, ImplicitVRLittleEndian)

    @lru_cache(2048)
    def converted(item: bytes) -> bytes:
        parts = []
        for element in data_element_generator(BytesIO(item), is_implicit_VR=False, is_little_endian=True):
            value = element.value or b""
            if element.VR == "SQ" and value:
                value = b"".join(itemize_fragment(converted(inner)) for inner in generate_fragments(value))
            parts += [struct.pack("<HHI", element.tag.group, element.tag.element, len(value)), value]
        return b"".join(parts)

    return start + converted(stream.read())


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
