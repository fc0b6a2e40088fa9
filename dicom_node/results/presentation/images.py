"""The images of a result in words: their names, how much of them was read, and where on them something is flagged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dicom_node.results.presentation.findings import by_urgency, finding_name, most_urgent_first, sided_name
from dicom_node.results.report import Finding, FrameEvent, ImageResult, Report, Slide, Track

MOST_LINES = 4
"""The most images, events or reasons that are given in full, so that the text fits a screen."""


def image_name(image: ImageResult) -> str:
    """An image's full name: its UID, which leaves no doubt, and the numbers that a viewer shows."""
    name = f"Image {image.header.sop_instance_uid}"
    numbers = numbers_of(image)
    return f"{name} ({numbers})" if numbers else name


def numbers_of(image: ImageResult) -> str:
    """An image's Series Number and Instance Number in words, as far as it has them."""
    parts = []
    for name, keyword in (("series", "SeriesNumber"), ("instance", "InstanceNumber")):
        number = image.header.text(keyword)
        if number.isdecimal():
            parts.append(f"{name} {number}")
    return ", ".join(parts)


def plain_name(report: Report, image: ImageResult) -> str:
    """The shortest name that tells an image from the others of its report: its numbers, or else its UID."""
    if image.slide:
        return f"slide {_slide_label(image)}"
    numbers = numbers_of(image)
    if numbers and sum(numbers_of(other) == numbers for other in report.images) == 1:
        return numbers
    return f"image {image.header.sop_instance_uid}"


def unread(image: ImageResult) -> str:
    """The line that says why an image was not read, with its full name."""
    return f"{image_name(image)} was not read: {image.reason}."


def unread_by_reason(report: Report) -> list[list[ImageResult]]:
    """The images that were not read, grouped by their reason. The failed come before the declined."""
    by_reason = defaultdict(list)
    for image in sorted(report.images, key=lambda image: image.status != "failed"):
        if image.status != "done":
            by_reason[image.reason].append(image)
    return list(by_reason.values())


def unread_lines(report: Report) -> list[str]:
    """One line for all images that were not read. No line if all were read."""
    parts = [
        f"{plain_name(report, images[0]) if len(images) == 1 else counted(len(images), 'image')} ({images[0].reason})"
        for images in unread_by_reason(report)
    ]
    return [f"Not read: {listed(parts, MOST_LINES)}."] if parts else []


def coverage_lines(image: ImageResult) -> list[str]:
    """Lines that say how much of a slide or a recording was read, and how much of that is flagged."""
    return [*_slide_lines(image), *_timeline_lines(image)]


def place_lines(report: Report) -> Iterator[str]:
    """Where the flags are: on which of several images, in which regions of a slide, and in which frames."""
    scored = [image for image in report.images if image.findings]
    flagged = most_urgent_first(image for image in scored if any(finding.flagged for finding in image.findings))
    if len(scored) > 1:
        yield f"{len(scored)} images were read. Flagged: {len(flagged) or 'none'} of them."
    for image in flagged[:MOST_LINES]:
        if len(scored) > 1:
            names = [sided_name(finding) for finding in by_urgency(image.findings) if finding.flagged]
            yield f"Flagged on {plain_name(report, image)}: {', '.join(names)}."
        if image.slide:
            yield from _region_lines(image.slide)
        for finding, track in image.tracks:
            yield from _event_lines(finding, track)
    if others := flagged[MOST_LINES:]:
        yield f"NOT LISTED, {counted(len(others), 'more flagged image')}. The coded SR names each."


def clash_lines(report: Report) -> Iterator[str]:
    """A line for each SOP Instance UID that several images have."""
    series = defaultdict(list)
    for image in report.images:
        series[image.reference.sop_instance_uid].append(image.reference.series_uid)
    for uid, shared_by in series.items():
        if len(shared_by) > 1:
            yield (
                f"UID CLASH: {len(shared_by)} images have the same SOP Instance UID {uid}, in the series "
                f"{' and '.join(shared_by)}. This result covers each of them, but a PACS may have kept only one."
            )


def frames_of(event: FrameEvent) -> str:
    """Where an event is in its recording: its frames and, if they are known, its times."""
    first, last = event.first_frame, event.last_frame
    frames = f"frame {first}" if first == last else f"frames {first} to {last}"
    if not event.seconds:
        return frames
    start, end = _clock_time(event.seconds[0]), _clock_time(event.seconds[-1])
    return f"{frames} ({start})" if start == end else f"{frames} ({start} to {end})"


def counted(count: int, thing: str) -> str:
    """A number with its noun, in the singular or the plural."""
    return f"1 {thing}" if count == 1 else f"{count} {thing}s"


def listed(names: Sequence[str], most: int) -> str:
    """The first few names with commas between them, and the number of the others."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def _timeline_lines(image: ImageResult) -> Iterator[str]:
    timeline = image.timeline
    if timeline is None:
        return
    for finding, track in image.tracks:
        if track.events:
            yield (
                f"{finding_name(finding)}: {counted(track.flagged_frames, 'flagged frame')} in "
                f"{counted(track.flagged_events, 'event')}. The strongest is at {frames_of(track.events[0])}."
            )
        elif track.flagged_frames:
            frames = counted(track.flagged_frames, "frame")
            yield f"{finding_name(finding)}: {frames} reached the threshold, but in no sustained event."
    name = f"Recording ({numbers_of(image) or image.header.sop_instance_uid})"
    read = f"{name}: {timeline.read_frames} of its {timeline.frames} frames were read."
    causes = ", ".join(f"{count} {cause}" for cause, count in timeline.skipped.items())
    yield f"{read} Frames NOT READ: {causes}." if causes else read


def _event_lines(finding: Finding, track: Track) -> Iterator[str]:
    name = finding_name(finding)
    for number, event in enumerate(track.events[:MOST_LINES], start=1):
        yield (
            f"{name}, event {number} of {track.flagged_events}: {frames_of(event)}, "
            f"{event.flagged_frames} flagged, strongest in frame {event.peak_frame}."
        )
    if weaker := track.events[MOST_LINES:]:
        yield f"{name}, weaker events: at frames {', '.join(str(event.peak_frame) for event in weaker)}."
    unlisted = track.flagged_events - len(track.events)
    if track.events and unlisted > 0:
        yield f"{name}: NOT LISTED, {counted(unlisted, 'weaker event')}."


def _clock_time(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}"


def _slide_lines(image: ImageResult) -> Iterator[str]:
    slide = image.slide
    if slide is None or image.findings[0].flagged is None:
        return
    yield (
        f"Slide {_slide_label(image)}: {slide.flagged_fields} of the {slide.read_fields} fields that were read are "
        f"flagged ({slide.flagged_fields / slide.read_fields:.1%})."
    )
    if slide.flagged_fields and not image.findings[0].flagged:
        yield "Those fields form no connected area that is large enough to flag the slide."
    if skipped := slide.tissue_fields - slide.read_fields:
        yield f"NOT READ, as unlike the training images: {skipped} of its {slide.tissue_fields} fields of tissue."
    if not slide.surely_whole:
        yield "PARTS MAY BE MISSING: the slide does not say how many parts it has. Their area would look like glass."


def _region_lines(slide: Slide) -> Iterator[str]:
    system = "on the slide" if slide.placed else "from the scan's top left corner"
    for number, region in enumerate(slide.regions, start=1):
        xs, ys = zip(*region.corners_mm, strict=True)
        yield (
            f"Region {number} of {slide.flagged_regions}: {counted(region.fields, 'flagged field')}, "
            f"at X {min(xs):z.2f} to {max(xs):.2f} mm and Y {min(ys):z.2f} to {max(ys):.2f} mm {system}."
        )


def _slide_label(image: ImageResult) -> str:
    return image.header.text("ContainerIdentifier") or image.header.text("SeriesInstanceUID")
