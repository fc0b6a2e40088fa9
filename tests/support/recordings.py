"""Capsule frames as DICOM: single, multi-frame and video."""

import subprocess
from functools import cache

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.support.data import examples, pixels
from tests.support.films import compressed, film
from tests.support.needs import program

CAPSULE = {"Modality": "ES", "BodyPartExamined": None, "StudyDescription": "Capsule endoscopy"}


@cache
def frames(kind):
    """Of the training split where it has the class, since these tests are about the plumbing and not the model."""
    split = examples("capsule", "capsule.zip", "test" if kind == "polyp" else "train")
    chosen = [example for example in split if example.classes == (kind,)]
    return list(map(pixels, chosen[:: len(chosen) // 30]))


def frame(picture, **tags):
    return film(picture, 8, "RGB", **{"SOPClassUID": uid.VLEndoscopicImageStorage} | CAPSULE | tags)


def recording(pictures, **tags):
    return frame(np.stack(pictures), **{"SOPClassUID": uid.VideoEndoscopicImageStorage} | tags)


def jpeg(picture):
    return bytes(imagecodecs.jpeg8_encode(picture, level=92))


def _encapsulated(syntax, fragments, count, colours, tags):
    dataset = recording([np.zeros((224, 224, 3), np.uint8)], PhotometricInterpretation=colours, **tags)
    dataset = compressed(dataset, syntax, b"00")
    dataset.PixelData, dataset.NumberOfFrames = encapsulate(fragments, has_bot=False), count
    return dataset


def jpeg_recording(streams, **tags):
    return _encapsulated(uid.JPEGBaseline8Bit, streams, len(streams), "YBR_FULL_422", tags)


def video(stream, syntax, count, **tags):
    """In several fragments."""
    fragments = [stream[start : start + 30_000] for start in range(0, len(stream), 30_000)]
    return _encapsulated(syntax, fragments, count, "YBR_PARTIAL_420", tags)


def filmed(pictures, path, *options):
    """FFmpeg chooses the container by the path's suffix."""
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "224x224", "-r", "25", "-i", "-"]
    command = [program("ffmpeg", "ffmpeg"), "-v", "error", *source, "-pix_fmt", "yuv420p", *options, path]
    subprocess.run(command, input=np.stack(pictures).tobytes(), check=True)
    return path.read_bytes()
