"""JPEG, JPEG-LS and JPEG 2000 streams: mending small flaws of form, and reading what a decoder does not tell."""

import math
import struct

from dicom_node.errors import CUT_SHORT

END_OF_IMAGE = b"\xff\xd9"
FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
"""How a JPEG or JPEG-LS stream, a JPEG 2000 stream and a JP2 file begin."""
_START_OF_JPEG_2000 = FRAME_STARTS[1]
_START_OF_SCAN, _CODING_STYLE, _START_OF_TILE = b"\xff\xda", b"\xff\x52", b"\xff\x90"
_MAX_PADDING = 3


def mended_jpeg(frame: bytes) -> bytes:
    """A JPEG or JPEG-LS stream with no fill bytes in its header, and an end marker as its last bytes.

    Whether it has all its rows shows only in decoding.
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
    if (end := frame.rfind(END_OF_IMAGE, position)) < 0:
        end = len(frame)
        if end - len(frame.rstrip(b"\0")) > _MAX_PADDING:  # A decoder would make rows of them.
            raise ValueError(CUT_SHORT)
    return b"".join([*segments, frame[position:end], END_OF_IMAGE])


def mended_jpeg_2000(frame: bytes) -> bytes:
    """A JPEG 2000 stream with an end marker. One that lacks it must show that every tile is there, and whole."""
    if END_OF_IMAGE in frame.rstrip(b"\0")[-8:]:
        return frame
    try:
        position, parts_left = _find(frame, _START_OF_TILE), dict[int, int]()
        while frame.startswith(_START_OF_TILE, position):
            tile, length, part, parts = struct.unpack_from(">4xHIBB", frame, position)
            if (
                not length
                or position + length > len(frame)
                or not any(frame[position + length - 16 : position + length])
            ):
                raise ValueError(CUT_SHORT)
            parts_left[tile] = parts - part - 1 if parts else parts_left.get(tile, 1) - 1
            position += length
        right, bottom, _, _, width, height, left, top = struct.unpack_from(">8x8I", frame, _start(frame))
    except struct.error:
        raise ValueError(CUT_SHORT) from None
    tiles = math.ceil((right - left) / width) * math.ceil((bottom - top) / height)
    if len(parts_left) < tiles or max(parts_left.values()) > 0:
        raise ValueError(CUT_SHORT)
    return frame[:position] + END_OF_IMAGE


def jpeg_2000_size(frame: bytes) -> tuple[int, int, int]:
    """Rows, columns and samples."""
    right, bottom, left, top, samples = struct.unpack_from(">8x4I16xH", frame, _start(frame))
    return bottom - top, right - left, samples


def has_component_transform(frame: bytes) -> bool:
    """Whether the decoder of a JPEG 2000 stream turns its components into RGB."""
    return bool(frame[_find(frame, _CODING_STYLE) + 8])


def _start(frame: bytes) -> int:
    return frame.index(_START_OF_JPEG_2000)


def _find(frame: bytes, marker: bytes) -> int:
    """Where a marker is in a JPEG 2000 stream's main header."""
    position = _start(frame) + 2
    while not frame.startswith(marker, position):
        position += 2 + struct.unpack_from(">H", frame, position + 2)[0]
    return position
