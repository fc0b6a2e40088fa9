"""One model reads one study's images. The daemon's workers and `wetread read` both come here."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dicom_node.dataset.header import Header
from dicom_node.imaging.recordings import is_recording
from dicom_node.imaging.slides.levels import is_slide
from models.inference import threads
from models.inference.classifier import Classifier
from worker.inference.readers.copies import without_copies
from worker.inference.readers.image_result import ImageReading
from worker.inference.readers.multi_frame import read_recording
from worker.inference.readers.single_frame import read_still
from worker.inference.readers.whole_slide import read_slides
from worker.inference.timing import timed

MAX_MAPPED = 12
"""Of a study's images of one frame, so many keep their heat maps: those with the highest scores."""


def read_images(reader: Classifier, images: Sequence[tuple[Header, Path]]) -> list[ImageReading]:
    """A reading for each image, in their order. Slides and recordings are decoded as the model goes."""
    scale, recordings = reader.manifest.scale, reader.manifest.reads == "frames"
    headers = {path: header for header, path in images}
    with timed("model"):
        slides = {path: header for path, header in headers.items() if is_slide(header)}
        readings = read_slides(reader, scale, slides) if scale else {}
        for path, header in headers.items():
            if recordings and is_recording(header):
                readings[path] = read_recording(reader, header, path)
    mapped: list[tuple[float, Path]] = []
    stills = [path for path in headers if path not in readings]
    read = threads.in_order(lambda path: read_still(reader, headers[path], path, alone=len(stills) == 1), stills)
    for path, reading in zip(stills, read, strict=True):
        readings[path] = reading
        if maps := reading.result.maps:
            heapq.heappush(mapped, (maps[0].finding.score, path))
        if len(mapped) > MAX_MAPPED:
            lowest = readings[dropped := heapq.heappop(mapped)[1]]
            readings[dropped] = replace(lowest, result=replace(lowest.result, maps=()))
    return without_copies([readings[path] for _, path in images])
