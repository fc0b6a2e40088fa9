"""One model reads one study's images. The daemon's workers, `wetread read` and replay all come here."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError
from dicom_node.imaging.recordings import is_recording
from dicom_node.imaging.slides.levels import is_slide
from models.errors import NoScoreError
from models.inference import threads
from models.inference.classifier import Classifier
from worker.inference.readers.copies import without_copies
from worker.inference.readers.image_result import ImageReading, unread
from worker.inference.readers.recordings.frame_series import read_frame_series
from worker.inference.readers.recordings.multi_frame import read_recording
from worker.inference.readers.single_frame import read_still
from worker.inference.readers.whole_slide import read_slides
from worker.inference.timing import timed

MAX_MAPPED = 12
"""Of a study's images of one frame, so many keep their heat maps: those with the highest scores."""


def read_images(classifier: Classifier, images: Sequence[tuple[Header, Path]]) -> list[ImageReading]:
    """A reading for each image, in their order. The manifest says whether slides or recordings are read as such."""
    manifest = classifier.manifest
    headers = {path: header for header, path in images}
    with timed("model"):  # Slides and recordings are decoded as the model goes, so the two are timed as one.
        readings = _read_slides_or_recordings(classifier, headers)
    stills = {path: header for path, header in headers.items() if path not in readings}
    if manifest.reads == "frames" and manifest.study_rule:
        readings |= read_frame_series(classifier, stills, MAX_MAPPED)
    else:
        readings |= _read_stills(classifier, stills)
    return without_copies([readings[path] for _, path in images])


def _read_slides_or_recordings(classifier: Classifier, headers: Mapping[Path, Header]) -> dict[Path, ImageReading]:
    """The readings of the study's slides or recordings, if the model reads those."""
    large: dict[Path, Header] = {}
    try:
        if classifier.manifest.reads == "tiles":
            large = {path: header for path, header in headers.items() if is_slide(header)}
            return read_slides(classifier, large)
        if classifier.manifest.reads == "frames":
            large = {path: header for path, header in headers.items() if is_recording(header)}
        return {path: read_recording(classifier, header, path) for path, header in large.items()}
    except NoScoreError as error:
        return {path: unread(header, UnreadableError(str(error))) for path, header in large.items()}


def _read_stills(classifier: Classifier, stills: Mapping[Path, Header]) -> dict[Path, ImageReading]:
    """Read each image by itself. Surplus heat maps are dropped along the way, so that memory does not grow."""
    readings: dict[Path, ImageReading] = {}
    mapped: list[tuple[float, Path]] = []
    alone = len(stills) == 1
    read = threads.in_order(lambda path: read_still(classifier, stills[path], path, alone), stills, classifier.at_once)
    for path, reading in zip(stills, read, strict=True):
        readings[path] = reading
        if maps := reading.result.maps:
            heapq.heappush(mapped, (maps[0].finding.score, path))
        if len(mapped) > MAX_MAPPED:
            _, lowest = heapq.heappop(mapped)
            readings[lowest] = replace(readings[lowest], result=replace(readings[lowest].result, maps=()))
    return readings
