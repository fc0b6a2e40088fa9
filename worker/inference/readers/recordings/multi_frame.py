"""Reading a recording: an object of many frames (DICOM PS3.3 section C.7.6.6), or a video.

Each frame is scored, and flagged frames that are near each other are reported as one event.
"""

from dataclasses import replace
from pathlib import Path

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.recordings import Recording
from dicom_node.results.presentation.drawing import SHOWN_FRAMES, thumbnail
from dicom_node.results.report import Finding, FrameEvent, HeatMap, ImageResult, Timeline, Track
from models.inference.classifier import Classifier
from models.inference.frames import DAMAGED, UNLIKE, FrameScan, sustained_scores
from models.inference.suitability import misshapen
from worker.audit.hashing import digest
from worker.inference.readers.image_result import ImageReading, check_header, findings, unread

_EVENTS = 20
"""The most events of one finding that are listed."""


def read_recording(classifier: Classifier, header: Header, path: Path) -> ImageReading:
    """Score every usable frame, and the recording as a whole by the bundle's rule."""
    manifest = classifier.manifest
    try:
        check_header(header, manifest)
        recording = Recording(path)
        if cause := misshapen(recording.shape, manifest.suitability):
            raise UnsupportedError(cause)
        scan = FrameScan.run(classifier, recording.count, recording)
        _require_enough(scan, recording.count, manifest.suitability.subject)
        scan.settle(classifier, recording.frames)
    except (UnreadableError, UnsupportedError) as error:
        return unread(header, error)
    small = min(recording.shape) < manifest.preprocessing.side
    scores = sustained_scores(scan.read_scores, manifest.study_rule, manifest.labels[0]).max(axis=0)
    found = findings(manifest, scores.tolist(), small)
    tracks = [_track(recording, scan, column, finding) for column, finding in enumerate(found)]
    skipped = dict(sorted(scan.skipped.items()))
    timeline = Timeline(recording.count, scan.read, skipped, scan.skipped[DAMAGED], tracks)
    # Corrected times change what the result says, though the pixels are the same.
    said = [skipped, [event.seconds for track in tracks for event in track.events]]
    details = {"input_sha256": digest([scan.input_sha256, *said])}
    maps = _maps(classifier, recording, found, tracks) if classifier.heat_maps else []
    return ImageReading(ImageResult(header, "done", findings=found, timeline=timeline, maps=maps), details)


def _maps(classifier: Classifier, recording: Recording, found: list[Finding], tracks: list[Track]) -> list[HeatMap]:
    """A heat map of the strongest frame of each finding's first events."""
    events = [(column, event) for column, track in enumerate(tracks) for event in track.events[:SHOWN_FRAMES]]
    indices = sorted({event.peak_frame - 1 for _, event in events})
    frames = dict(zip(indices, recording.frames(set(indices)), strict=False))
    maps = []
    for column, event in events:
        if (frame := frames[event.peak_frame - 1]) is not None:
            prediction = classifier.read(classifier.picture_of(frame), [column])
            shown = thumbnail(frame[prediction.crop] if classifier.manifest.imported else frame)
            finding = replace(found[column], score=event.score)
            maps.append(HeatMap(finding, shown, prediction.heat.get(column), event.peak_frame))
    return maps


def _require_enough(scan: FrameScan, count: int, subject: str) -> None:
    """Raise if too little of the recording was read for a result to mean anything."""
    damaged, unlike = scan.skipped[DAMAGED], scan.skipped[UNLIKE]
    if damaged and not scan.familiar:
        raise UnreadableError(f"{damaged} of its {count} frames cannot be decoded, and no other could be read")
    if not scan.read + unlike:
        raise UnsupportedError(f"all its {count} frames are too dark or too bright")
    if scan.familiar < max(unlike, 1):
        raise UnsupportedError(f"only {scan.familiar} of its {count} frames look like {subject}")


def _track(recording: Recording, scan: FrameScan, column: int, finding: Finding) -> Track:
    """One finding along the recording. Unless the recording is flagged, its flagged frames are only counted."""
    runs = [] if finding.threshold is None else scan.runs(column, finding.threshold)
    listed = runs[:_EVENTS] if finding.flagged else []
    events = []
    for run in listed:
        times = None
        if recording.seconds is not None:
            times = tuple(recording.seconds[[run.first, run.last]].round(3).tolist())
        events.append(FrameEvent(run.first + 1, run.last + 1, run.peak + 1, run.frames, run.score, times))
    return Track(finding.label, sum(run.frames for run in runs), len(runs), events)
