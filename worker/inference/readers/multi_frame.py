"""A recording of many frames: each is screened, and the flagged ones are told as events."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.recordings import Recording
from dicom_node.results.presentation.drawing import thumbnail
from dicom_node.results.report import Finding, FrameEvent, HeatMap, ImageResult, Timeline, Track
from models.inference.classifier import Classifier
from models.inference.frames import DAMAGED, UNLIKE, FrameScan
from models.inference.pictures.preprocessing import from_pixels
from models.inference.suitability import misshapen
from worker.audit.chain import digest
from worker.inference.readers.image_result import ImageReading, check_header, findings, unread

_EVENTS, _MAPPED_EVENTS = 20, 6


def read_recording(reader: Classifier, header: Header, path: Path) -> ImageReading:
    manifest = reader.manifest
    try:
        check_header(header, manifest)
        recording = Recording(path)
        if cause := misshapen(recording.shape, manifest.suitability):
            raise UnsupportedError(cause)
        screening = FrameScan.run(reader, recording.count, recording)
        _require_enough(screening, recording.count, manifest.suitability.subject)
    except (UnreadableError, UnsupportedError) as error:
        return unread(header, error)
    small = min(recording.shape) < manifest.preprocessing.side
    found = findings(manifest, np.nanmax(screening.scores, axis=0).tolist(), small)
    tracks = [_track(recording, screening, column, finding) for column, finding in enumerate(found)]
    skipped = dict(sorted(screening.skipped.items()))
    timeline = Timeline(recording.count, screening.read, skipped, screening.skipped[DAMAGED], tracks)
    # Corrected times change what the result says, though the pixels are the same.
    said = [skipped, [event.seconds for track in tracks for event in track.events]]
    details = {"input_sha256": digest([screening.input_sha256, *said])}
    maps = _maps(reader, recording, found, tracks) if reader.heat_maps else []
    return ImageReading(ImageResult(header, "done", findings=found, timeline=timeline, maps=maps), details)


def _maps(reader: Classifier, recording: Recording, found: list[Finding], tracks: list[Track]) -> list[HeatMap]:
    """Of the strongest frame of each finding's first events."""
    events = [(column, event) for column, track in enumerate(tracks) for event in track.events[:_MAPPED_EVENTS]]
    indices = sorted({event.peak_frame - 1 for _, event in events})
    frames, maps = dict(zip(indices, recording.frames(set(indices)), strict=False)), []
    for column, event in events:
        if (frame := frames[event.peak_frame - 1]) is not None:
            heat = reader.read(from_pixels(frame, reader.manifest.preprocessing.side), [column]).heat[column]
            maps.append(HeatMap(replace(found[column], score=event.score), thumbnail(frame), heat, event.peak_frame))
    return maps


def _require_enough(screening: FrameScan, count: int, subject: str) -> None:
    damaged, unlike = screening.skipped[DAMAGED], screening.skipped[UNLIKE]
    if damaged and not screening.familiar:
        raise UnreadableError(f"{damaged} of its {count} frames cannot be decoded, and no other could be read")
    if not screening.read + unlike:
        raise UnsupportedError(f"all its {count} frames are too dark or too bright")
    if screening.familiar < max(unlike, 1):
        raise UnsupportedError(f"only {screening.familiar} of its {count} frames look like {subject}")


def _track(recording: Recording, screening: FrameScan, column: int, finding: Finding) -> Track:
    runs = [] if finding.threshold is None else screening.runs(column, finding.threshold)
    events = []
    for run in runs[:_EVENTS]:
        times = None if recording.seconds is None else tuple(recording.seconds[[run.first, run.last]].round(3).tolist())
        events.append(FrameEvent(run.first + 1, run.last + 1, run.peak + 1, run.frames, run.score, times))
    return Track(finding.label, sum(run.frames for run in runs), len(runs), events)
