"""One model reads one study's images. The daemon's workers and `wetread read` both come here."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dicom_node.header import Header
from dicom_node.recordings import is_recording
from dicom_node.slides.levels import is_slide
from models import lanes, registry
from models.reader import Reader
from worker.reading.copies import without_copies
from worker.reading.outcomes import ImageReading
from worker.reading.recordings import read_recording
from worker.reading.slides import read_slides
from worker.reading.stages import timed
from worker.reading.stills import read_still

MAX_MAPPED = 12
"""Of a study's images of one frame, so many keep their heat maps: those with the highest scores."""


def read_images(reader: Reader, images: Sequence[tuple[Header, Path]]) -> list[ImageReading]:
    """A reading for each image, in their order. Slides and recordings are decoded as the model goes."""
    scale, recordings = reader.manifest.scale, registry.task(reader.manifest.task).recordings
    headers = {path: header for header, path in images}
    with timed("model"):
        slides = {path: header for path, header in headers.items() if is_slide(header)}
        readings = read_slides(reader, scale, slides) if scale else {}
        for path, header in headers.items():
            if recordings and is_recording(header):
                readings[path] = read_recording(reader, header, path)
    mapped: list[tuple[float, Path]] = []
    stills = [path for path in headers if path not in readings]
    read = lanes.in_order(lambda path: read_still(reader, headers[path], path, alone=len(stills) == 1), stills)
    for path, reading in zip(stills, read, strict=True):
        readings[path] = reading
        if maps := reading.result.maps:
            heapq.heappush(mapped, (maps[0].finding.score, path))
        if len(mapped) > MAX_MAPPED:
            lowest = readings[dropped := heapq.heappop(mapped)[1]]
            readings[dropped] = replace(lowest, result=replace(lowest.result, maps=()))
    return without_copies([readings[path] for _, path in images])
