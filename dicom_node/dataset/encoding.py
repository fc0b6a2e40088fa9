"""Writing data sets with pydicom, in little endian (PS3.5 7), without changing bytes that came from a sender."""

import struct
import unicodedata
from functools import lru_cache
from io import BytesIO
from typing import Any

from pydicom import Dataset, config
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.encaps import generate_fragments, itemize_fragment
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import data_element_generator, read_dataset, read_preamble
from pydicom.filewriter import write_data_element, write_dataset
from pydicom.tag import BaseTag
from pydicom.uid import ImplicitVRLittleEndian
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from dicom_node import IMPLEMENTATION_UID

UTF_8 = "ISO_IR 192"
"""The Specific Character Set that declares UTF-8 (PS3.3 C.12.1.1.2)."""


def fill(dataset: Dataset, /, **values: Any) -> Dataset:
    """Sets elements of a data set by keyword, and returns the data set. A value of None sets nothing.

    Nothing is validated: a sender's malformed value must be copied as it is, and pydicom's warning would quote it.
    """
    for element in _elements(values):
        dataset.add(element)
    return dataset


def to_bytes(dataset: Dataset) -> bytes:
    """A data set in Explicit VR. Text is written in UTF-8, unless it was given as bytes."""
    buffer = _buffer()
    write_dataset(buffer, dataset, parent_encoding=UTF_8)
    return buffer.getvalue()


def from_bytes(content: bytes) -> Dataset:
    """The data set in some bytes of Explicit VR.

    pydicom decodes an element only when it is used. `to_bytes` copies the others as they are, which is quick.
    """
    return read_dataset(BytesIO(content), is_implicit_VR=False, is_little_endian=True)


def encoded(**values: Any) -> bytes:
    """A few elements, given as for `fill`, as bytes of Explicit VR.

    A Specific Character Set among them is only written, never obeyed: a sender may have declared anything.
    """
    buffer = _buffer()
    for element in sorted(_elements(values), key=lambda element: int(element.tag)):
        write_data_element(buffer, element, UTF_8)
    return buffer.getvalue()


def _elements(values: dict[str, Any]) -> list[DataElement]:
    tagged = [(BaseTag(keyword_dict[keyword]), value) for keyword, value in values.items() if value is not None]
    # Where the dictionary gives a choice, as "OB or OW" for Pixel Data, the first is right for our 8-bit pictures.
    return [DataElement(tag, dictionary_VR(tag)[:2], value, validation_mode=config.IGNORE) for tag, value in tagged]


def _buffer() -> DicomBytesIO:
    buffer = DicomBytesIO()
    buffer.is_little_endian = True
    buffer.is_implicit_VR = False
    return buffer


def keep_to_ascii(dataset: Dataset) -> None:
    """Rewrites all text of one of our own data sets in ASCII, which is the same in almost every character set.

    Accents are dropped, and any other character becomes a question mark.
    """
    for element in list(dataset.elements()):
        if isinstance(element, RawDataElement) and (element.value or b"").decode(errors="ignore").isascii():
            continue  # There is no UTF-8 in it. Parsing every sequence would take ten times as long.
        if element.VR == "SQ":
            for item in dataset[element.tag].value:
                keep_to_ascii(item)
        elif element.VR in CUSTOMIZABLE_CHARSET_VR and isinstance(element.value, str | bytes):
            text = element.value if isinstance(element.value, str) else element.value.decode().rstrip()
            dataset.add(DataElement(element.tag, element.VR, _in_ascii(text), validation_mode=config.IGNORE))


def _in_ascii(text: str) -> str:
    if text.isascii():
        return text
    letters = (letter for letter in unicodedata.normalize("NFD", text) if not unicodedata.combining(letter))
    return "".join(letters).encode("ascii", "replace").decode()


def as_implicit_vr(content: bytes) -> bytes:
    """One of our own files in Implicit VR (PS3.5 7.1.3). Only the elements' tags and lengths are written anew.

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
    """The preamble and the File Meta Information, which come before the data set in a file (PS3.10 7.1)."""
    meta = encoded(
        FileMetaInformationVersion=b"\0\1",
        MediaStorageSOPClassUID=sop_class,
        MediaStorageSOPInstanceUID=sop_instance,
        TransferSyntaxUID=syntax,
        ImplementationClassUID=IMPLEMENTATION_UID,
    )
    return bytes(128) + b"DICM" + encoded(FileMetaInformationGroupLength=len(meta)) + meta
