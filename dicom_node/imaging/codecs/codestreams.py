"""JPEG, JPEG-LS and JPEG 2000 codestreams (PS3.5 8.2): repairing small flaws, and reading their headers.

Some writers leave out the end marker. Such a stream is read if it is whole. Zeros at its end prove nothing, because
DICOM pads a fragment to an even length with a zero (PS3.5 A.4), which can take the place of a lost byte.
"""

import math
import re
import struct

from dicom_node.errors import CUT_SHORT

END_OF_IMAGE = b"\xff\xd9"
FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
"""The first bytes of a JPEG or JPEG-LS stream, of a JPEG 2000 stream, and of a JP2 file."""
_START_OF_JPEG_2000 = FRAME_STARTS[1]
_START_OF_SCAN, _CODING_STYLE, _START_OF_TILE = b"\xff\xda", b"\xff\x52", b"\xff\x90"
_RESTART_MARKER = re.compile(rb"\xff[\xd0-\xd7]")


def mended_jpeg(frame: bytes) -> bytes:
    """Return a JPEG or JPEG-LS stream with no fill bytes in its header, and an end marker as its last bytes.

    If the marker was missing, the zeros at the end are dropped. Only decoding shows whether the stream is whole.
    """
    segments, position = [frame[:2]], 2
    while not frame.startswith(_START_OF_SCAN, position):
        if frame.startswith(b"\xff\xff", position):
            position += 1
            continue
        if not frame.startswith(b"\xff", position) or position + 4 > len(frame):
            raise ValueError(f"{CUT_SHORT}, or its header is damaged")
        length = 2 + int.from_bytes(frame[position + 2 : position + 4], "big")
        segments.append(frame[position : position + length])
        position += length
    end = frame.rfind(END_OF_IMAGE, position)
    if end < 0:
        end = len(frame.rstrip(b"\0"))
        if frame.startswith(b"\xff\0", end - 1):  # This zero says that the 0xFF is data, and not a marker.
            end += 1
    return b"".join([*segments, frame[position:end], END_OF_IMAGE])


def next_restart_marker(frame: bytes) -> bytes:
    """Return the restart marker that would follow the last one in a JPEG stream. They count from 0 to 7, in a cycle."""
    found = _RESTART_MARKER.findall(frame, frame.index(_START_OF_SCAN))
    number = (found[-1][1] + 1) % 8 if found else 0
    return bytes([0xFF, 0xD0 + number])


def mended_jpeg_2000(frame: bytes) -> bytes:
    """Return a JPEG 2000 stream with an end marker. If it had none, every tile must be there and whole."""
    if END_OF_IMAGE in frame.rstrip(b"\0")[-8:]:
        return frame
    parts_left: dict[int, int] = {}
    try:
        position = _find(frame, _START_OF_TILE)
        while frame.startswith(_START_OF_TILE, position):
            tile, length, part, parts = struct.unpack_from(">4xHIBB", frame, position)
            if not length or position + length > len(frame):
                raise ValueError(CUT_SHORT)
            if parts:
                parts_left[tile] = parts - part - 1
            else:  # This part does not say how many its tile has.
                parts_left[tile] = parts_left.get(tile, 1) - 1
            position += length
        right, bottom, _, _, width, height, left, top = struct.unpack_from(">8x8I", frame, _start(frame))
    except struct.error:
        raise ValueError(CUT_SHORT) from None
    tiles = math.ceil((right - left) / width) * math.ceil((bottom - top) / height)
    if len(parts_left) < tiles or max(parts_left.values()) > 0:
        raise ValueError(CUT_SHORT)
    if frame[position - 1] == 0:  # It could be padding in place of the last tile's last byte.
        raise ValueError(CUT_SHORT)
    return frame[:position] + END_OF_IMAGE


def jpeg_2000_size(frame: bytes) -> tuple[int, int, int]:
    """Return the rows, columns and samples per pixel that a JPEG 2000 stream states."""
    right, bottom, left, top, samples = struct.unpack_from(">8x4I16xH", frame, _start(frame))
    return bottom - top, right - left, samples


def has_component_transform(frame: bytes) -> bool:
    """Whether a JPEG 2000 stream has a colour transform, in which case its decoder returns RGB."""
    return bool(frame[_find(frame, _CODING_STYLE) + 8])


def _start(frame: bytes) -> int:
    return frame.index(_START_OF_JPEG_2000)


def _find(frame: bytes, marker: bytes) -> int:
    """Return the position of a marker in a JPEG 2000 stream's main header."""
    position = _start(frame) + 2
    while not frame.startswith(marker, position):
        position += 2 + struct.unpack_from(">H", frame, position + 2)[0]
    return position
