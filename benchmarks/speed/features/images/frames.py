"""Opening a JPEG slide or recording and decoding all of it, as `read` and the daemon do before the network runs."""

from functools import partial
from itertools import product

import imagecodecs
from pydicom import dcmread
from pydicom.encaps import generate_frames

from benchmarks.speed import large
from benchmarks.speed.features.gaps import gaps
from dicom_node.dataset.header import Header
from dicom_node.imaging.recordings import Recording
from dicom_node.imaging.slides.levels import Level
from dicom_node.imaging.slides.matrix import Matrix

_FIELD = 300
"""The side of a field, in pixels. As on most slides, fields and tiles do not line up."""


def cut_fields(path):
    level = Level.read(Header.read(path), path)
    matrix = Matrix(level, [path])
    for top, left in product(range(0, level.rows, _FIELD), range(0, level.columns, _FIELD)):
        matrix.cut(top, left, _FIELD, _FIELD)


def read_frames(path):
    assert all(frame is not None for frame in Recording(path))


def decode_each(streams):
    for stream in streams:
        imagecodecs.jpeg8_decode(stream)


def main(folder):
    """Yield the gaps."""
    kinds = (
        ("A slide of {:,} tiles", large.slide, cut_fields),
        ("A recording of {:,} frames", large.recording, read_frames),
    )
    for (name, write, read), count in product(kinds, (100, 2000)):
        path = write(folder, count)
        streams = list(generate_frames(dcmread(path).PixelData, number_of_frames=count))
        yield from gaps(
            {f"{name.format(count)}, decoded": partial(read, path)}, "the codec", partial(decode_each, streams)
        )
