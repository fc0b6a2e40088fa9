"""Single frames that were sent as one series. They are a recording too, so only a sustained event is flagged."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dicom_node.dataset.header import Header
from models.bundle.manifest import Manifest
from models.inference import threads
from models.inference.classifier import Classifier
from models.inference.frames import sustained_scores
from worker.audit.hashing import digest
from worker.inference.readers.image_result import ImageReading, findings
from worker.inference.readers.single_frame import read_still

_NUMBER_DIGITS = 12
"""The most characters in an Integer String (DICOM PS3.5 section 6.2)."""


def read_frame_series(
    classifier: Classifier, stills: Mapping[Path, Header], most_mapped: int
) -> dict[Path, ImageReading]:
    """A reading for each frame, with its score lowered to what its neighbours in the series sustain.

    Heat maps are made last, when it is known which frames are flagged, and for at most `most_mapped` of them.
    """
    without_maps = classifier.at("float32")  # The rule would magnify rounding, and every frame's score is reported.
    without_maps.heat_maps = False
    read = threads.in_order(lambda path: read_still(without_maps, stills[path], path), stills, classifier.at_once)
    readings = dict(zip(stills, read, strict=True))
    for paths in _series(readings):
        readings.update(zip(paths, _sustained(classifier.manifest, [readings[path] for path in paths]), strict=True))
    if classifier.heat_maps:
        for path in heapq.nlargest(most_mapped, readings, key=lambda path: _highest_flag(readings[path])):
            readings[path] = _with_maps(classifier, readings[path], path)
    return readings


def _series(readings: Mapping[Path, ImageReading]) -> list[list[Path]]:
    """The frames that were read, by series. Each is in the order of its Instance Numbers, or else of arrival."""

    def number(path: Path) -> int:
        text = readings[path].result.header.text("InstanceNumber").lstrip("+")
        return int(text) if text.isdecimal() and len(text) <= _NUMBER_DIGITS else 0

    by_series = defaultdict(list)
    for path, reading in readings.items():
        if reading.result.status == "done":
            by_series[reading.result.header.text("SeriesInstanceUID")].append(path)
    return [sorted(paths, key=number) for paths in by_series.values()]


def _sustained(manifest: Manifest, frames: Sequence[ImageReading]) -> list[ImageReading]:
    """The readings of one series under the bundle's rule. The audit record keeps each frame's own scores too."""
    own = np.array([[finding.score for finding in frame.result.findings] for frame in frames])
    sustained = sustained_scores(own, manifest.study_rule, manifest.labels[0])
    readings = []
    for position, (frame, scores) in enumerate(zip(frames, sustained.tolist(), strict=True)):
        details = frame.details | {
            "frame_scores": {finding.label: finding.score for finding in frame.result.findings},
            # The same pictures in another order, or one of them repeated, can give another result.
            "input_sha256": digest([frame.details["input_sha256"], position]),
        }
        found = findings(manifest, scores, frame.details["small"])
        readings.append(ImageReading(replace(frame.result, findings=found), details))
    return readings


def _highest_flag(reading: ImageReading) -> float:
    return max((finding.score for finding in reading.result.findings if finding.flagged), default=0)


def _with_maps(classifier: Classifier, reading: ImageReading, path: Path) -> ImageReading:
    """The reading with a heat map for each finding that is flagged."""
    flagged = {finding.label: finding for finding in reading.result.findings if finding.flagged}
    if not flagged:
        return reading
    drawn = read_still(classifier, reading.result.header, path).result.maps
    maps = [replace(one, finding=flagged[one.finding.label]) for one in drawn if one.finding.label in flagged]
    return replace(reading, result=replace(reading.result, maps=maps))
