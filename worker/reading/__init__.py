"""One model reads one study's images. The daemon's workers and `wetread read` both come here."""

from collections.abc import Sequence
from pathlib import Path

from dicom_node.header import Header
from dicom_node.recordings import is_recording
from dicom_node.slides.levels import is_slide
from models import registry
from models.reader import Reader
from worker.reading.outcomes import ImageReading
from worker.reading.recordings import read_recording
from worker.reading.slides import read_slides
from worker.reading.stills import read_still


def read_images(reader: Reader, images: Sequence[tuple[Header, Path]]) -> list[ImageReading]:
    """A reading for each image, in their order."""
    scale, recordings = reader.manifest.scale, registry.task(reader.manifest.task).recordings
    slides = read_slides(reader, scale, {path: header for header, path in images if is_slide(header)}) if scale else {}
    return [
        slides.get(path)
        or (read_recording if recordings and is_recording(header) else read_still)(reader, header, path)
        for header, path in images
    ]
