"""Slides and recordings of any size."""

from pydicom import uid

from tests.support.data import fields
from tests.support.films import saved
from tests.support.recordings import frames, jpeg, jpeg_recording
from tests.support.slides import instance, same_slide


def distinct(stream, number):
    """A JPEG stream with a numbered comment, so that each differs, as real ones do, and no cache can help."""
    return stream[:2] + b"\xff\xfe\x00\x0a%08d" % number + stream[2:]


def _distinct(pictures, count):
    streams = list(map(jpeg, pictures))
    return [distinct(streams[number % len(streams)], number) for number in range(count)]


def slide(folder, tiles):
    """Write a JPEG slide of so many tiles, and return its path."""
    streams = _distinct([*fields("adenocarcinoma"), *fields("normal")], tiles)
    made = instance(
        streams, (224 * tiles // 20, 224 * 20), 270 / 224, (224, 224), uid.JPEGBaseline8Bit, None, **same_slide()
    )
    return saved(made, folder)


def recording(folder, count):
    """Write a JPEG capsule recording of so many frames, and return its path."""
    return saved(jpeg_recording(_distinct([*frames("non_bleeding"), frames("bleeding")[0]], count)), folder)
