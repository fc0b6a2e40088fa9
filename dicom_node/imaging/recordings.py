"""Recordings: multi-frame objects and videos, read one frame after another."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, filereader, uid

from dicom_node.dataset.files import parse_geometry
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, decoding
from dicom_node.imaging.codecs.video import video_frames
from dicom_node.imaging.frames import FrameStore, check_frames, fragment_bounds, frame_count

MAX_FRAMES = 200_000

Frame = NDArray[np.uint8]


def is_recording(header: Header) -> bool:
    """Whether the object has more than one frame, or is a video."""
    frames = header.text("NumberOfFrames").lstrip("+")
    return (frames.isdecimal() and int(frames) > 1) or _is_video(header.dataset)


class Recording:
    """A recording in a file. Its frames are decoded as they are asked for.

    It has `count` frames of `shape` rows and columns. `seconds` is each frame's time, or None if that is unknown.
    """

    def __init__(self, path: Path) -> None:
        with decoding(), path.open("rb") as stream:
            check_frames(parse_geometry(stream), MAX_FRAMES)
            stream.seek(0)
            dataset = filereader.dcmread(stream, stop_before_pixels=True, force=True)
            self.count, self.shape = frame_count(dataset), (int(dataset.Rows), int(dataset.Columns))
            self._source: list[int] | FrameStore
            if _is_video(dataset):
                self._source, _ = fragment_bounds(stream)
            else:
                self._source = FrameStore(path, dataset, stream)
        self._path, self.seconds = path, _seconds(dataset, self.count)

    def __iter__(self) -> Iterator[Frame | None]:
        return self.frames(range(self.count))

    def frames(self, indices: Collection[int]) -> Iterator[Frame | None]:
        """Yield the frames with these indices, in the order of the recording. A damaged frame is None."""
        with decoding():
            if isinstance(self._source, FrameStore):
                yield from _stills(self._source, sorted(indices))
            else:
                every = video_frames(self._path, self._source, self.shape, self.count)
                yield from (frame for index, frame in enumerate(every) if index in indices)


def _is_video(dataset: Dataset) -> bool:
    return dataset.file_meta.TransferSyntaxUID in uid.MPEGTransferSyntaxes


def _stills(store: FrameStore, indices: list[int]) -> Iterator[Frame | None]:
    for index in indices:
        frame = None
        with suppress(UnreadableError), decoding():
            frame = store.decode(store.stored(index))
        yield frame


def _seconds(dataset: Dataset, count: int) -> NDArray[np.float64] | None:
    """Return each frame's time after the first, from Frame Time Vector or Frame Time (PS3.3 C.7.6.5).

    With neither, return None. A frame rate for display is not used, since it need not be the rate of recording.
    """
    with suppress(Exception):  # A broken element gives no times: pydicom's errors are of many types.
        if vector := dataset.get("FrameTimeVector"):
            if isinstance(vector, bytes):  # Over 64 kB it cannot be written as DS, and comes as bytes.
                vector = vector.rstrip(b" \0").split(b"\\")
            steps = np.array(vector, float)
        else:
            steps = np.full(count, float(dataset.FrameTime))
        if steps.shape == (count,) and np.isfinite(steps).all() and steps.min() >= 0 and steps.any():
            return np.asarray((steps.cumsum() - steps[0]) / 1000)
    return None
