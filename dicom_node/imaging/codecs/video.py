"""Decoding MPEG-2, H.264 and HEVC video (PS3.5 8.2) with the FFmpeg in OpenCV, which is an optional extra."""

import io
import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from dicom_node.errors import UnreadableError, UnsupportedError

_SLACK = 2
"""How far Number of Frames may be wrong. Writers often compute it from the duration, and miss by a little."""
_FFMPEG = {
    # FFmpeg would otherwise follow a playlist sent as a video to other files and hosts.
    "OPENCV_FFMPEG_CAPTURE_OPTIONS": "format_whitelist;mov,mpeg,mpegts,mpegvideo,h264,hevc|protocol_whitelist;none",
    "OPENCV_FFMPEG_LOGLEVEL": "-8",
    "OPENCV_LOG_LEVEL": "SILENT",
}


def video_frames(path: Path, fragments: list[int], shape: tuple[int, int], count: int) -> Iterator[NDArray[np.uint8]]:
    """Yield a video's frames as rows x columns x RGB. `fragments` are the bounds of its fragments in the file.

    Raises `UnreadableError` at the end if frames were lost, because the later frames' numbers would be wrong.
    """
    if not find_spec("cv2"):
        raise UnsupportedError("it is a video, and wetread is installed without its 'video' extra")
    os.environ.update(_FFMPEG)
    import cv2

    with ExitStack() as stack:
        joined: Any = io.BufferedReader(_Joined(stack.enter_context(path.open("rb")), fragments))
        capture = cv2.VideoCapture(joined, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        stack.callback(capture.release)
        if not capture.isOpened():
            raise UnreadableError("the video cannot be decoded")
        if (capture.get(cv2.CAP_PROP_FRAME_HEIGHT), capture.get(cv2.CAP_PROP_FRAME_WIDTH)) != shape:
            raise UnreadableError("the video is not of the size that the header states")
        decoded = 0
        while decoded <= count + _SLACK and capture.grab():
            decoded += 1
            if decoded <= count:
                yield np.asarray(capture.retrieve()[1][..., ::-1], np.uint8)
        if abs(decoded - count) > _SLACK:
            found = "more" if decoded > count else decoded
            raise UnreadableError(f"the video states {count} frames, and {found} decode")


class _Joined(io.RawIOBase):
    """A read-only file made of the contents of the fragments, without their 8-byte item headers."""

    def __init__(self, stream: BinaryIO, bounds: list[int]) -> None:
        self._stream, self._bounds, self._position = stream, bounds, 0
        self._ends = list(accumulate(end - start - 8 for start, end in pairwise(bounds)))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._ends[-1]}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        index = bisect_right(self._ends, self._position)
        if index == len(self._ends):
            return 0
        left = self._ends[index] - self._position
        self._stream.seek(self._bounds[index + 1] - left)
        content = self._stream.read(min(left, len(buffer)))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
