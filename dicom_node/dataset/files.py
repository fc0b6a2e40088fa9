"""Parsing DICOM files (PS3.10 7) in bounded memory."""

import io
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import BinaryIO, cast

from pydicom import Dataset, FileMetaDataset, filereader, uid
from pydicom.tag import BaseTag

from dicom_node.errors import NotDicomError, UnreadableError

HEADER_END = 0x0040A730
"""The tag of Content Sequence, where a header ends.

What comes from there on can be of any size: a report's tree, the per-frame functional groups and the pixels.
"""

MAX_IMAGE_BYTES = 512 * 2**20
MAX_HEADER_BYTES = 16 * 2**20
MAX_READS = 300_000
"""The most reads that parsing may take. An element takes one to three, and about a kilobyte of memory."""
_PER_FRAME = 0x52009230
_PREAMBLE_BYTES = 128
_ENCODINGS: dict[tuple[bool | None, bool | None], uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}

_Stop = Callable[[BaseTag, str | None, int], bool]


def is_dicom(stream: BinaryIO) -> bool:
    """Whether a stream starts with a preamble and `DICM`, or like a bare data set, with group 2 or 8."""
    start = stream.read(_PREAMBLE_BYTES + 4)
    stream.seek(0)
    return start[_PREAMBLE_BYTES:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08")


def parse_header(stream: BinaryIO) -> Dataset:
    """Parse the elements before `HEADER_END`. Values over 64 kB are skipped."""
    return _parse(stream, lambda tag, _vr, _length: tag >= HEADER_END, MAX_HEADER_BYTES, defer=2**16)


def parse_geometry(stream: BinaryIO) -> Dataset:
    """Parse the elements before the per-frame functional groups: the header, and all that the frames share."""
    return _parse(stream, lambda tag, _vr, _length: tag >= _PER_FRAME, MAX_HEADER_BYTES, defer=None)


def parse_image(stream: BinaryIO) -> Dataset:
    """Parse a whole object, with its pixel data. Raises `UnreadableError` if it is over `MAX_IMAGE_BYTES`."""
    if stream.seek(0, io.SEEK_END) > MAX_IMAGE_BYTES:
        raise UnreadableError(f"the image is larger than the limit of {MAX_IMAGE_BYTES >> 20} MiB")
    stream.seek(0)
    return _parse(stream, None, MAX_IMAGE_BYTES, defer=None)


def _parse(stream: BinaryIO, stop: _Stop | None, limit: int, defer: int | None) -> Dataset:
    if not is_dicom(stream):
        raise NotDicomError("not a DICOM file")
    try:
        filereader.read_preamble(stream, force=True)
        meta = FileMetaDataset(
            filereader.read_dataset(_rationed(stream, limit), False, True, stop_when=_past_file_meta)
        )
        dataset: Dataset
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            # pydicom would inflate all of it, whatever the size.
            inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(limit), limit + 1)
            dataset = filereader.read_dataset(_rationed(io.BytesIO(inflated), limit), False, True, stop_when=stop)
        else:
            stream.seek(0)
            dataset = filereader.read_partial(_rationed(stream, limit), stop, defer_size=defer, force=True)
        if not meta.get("TransferSyntaxUID"):
            meta.TransferSyntaxUID = _ENCODINGS[dataset.original_encoding]
    except UnreadableError:
        raise
    except Exception as error:  # pydicom's errors are of many types, and their texts can quote values.
        if isinstance(error, OSError) and error.errno:
            raise  # The disk has failed. The object may be sound.
        raise UnreadableError(f"the data set cannot be parsed ({type(error).__name__})") from error
    dataset.file_meta = meta
    return dataset


def _rationed(stream: BinaryIO, limit: int) -> BinaryIO:
    """Wrap a stream so that it raises `UnreadableError` after `limit` bytes or `MAX_READS` reads.

    pydicom would otherwise read whatever length an element claims, and parse any number of items.
    """
    reads, left = 0, limit

    def read(size: int) -> bytes:
        nonlocal reads, left
        reads += 1
        left -= size
        if reads > MAX_READS or left < 0:
            raise UnreadableError(f"the data set claims more than {limit >> 20} MiB, or has too many elements")
        return stream.read(size)

    return cast(BinaryIO, SimpleNamespace(read=read, seek=stream.seek, tell=stream.tell))


def _past_file_meta(tag: BaseTag, _vr: str | None, _length: int) -> bool:
    return tag.group != 2
