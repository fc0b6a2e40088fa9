"""A report in words: the sentences of the text SR, which the other objects quote.

Nothing here calls a study normal or a finding absent. A low score does not show that.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dicom_node.results.presentation.findings import finding_name, sided_name
from dicom_node.results.report import Finding, FrameEvent, ImageResult, Report, Slide, Track

NOTICE = (
    "UNVERIFIED machine output for research use only. No physician has reviewed it, and it is not a diagnosis. "
    "A finding that is not flagged is not ruled out."
)
_SLIDE_NOTICE = "Performance on whole slides is unmeasured."
_MIRRORED = "{} looks mirrored, so no side is named. It was stored the wrong way round, or the heart lies on the right."
_RECORDING_NOTICE = "Performance on whole studies is unmeasured."


@dataclass(frozen=True)
class Wording:
    """The lines of a text SR, by section."""

    summary: list[str]
    """The Impressions section: the outcome for the whole study, and the warnings."""
    images: list[str]
    """The Findings section: the details of each image."""
    method: list[str]
    """The Current Procedure Descriptions section: the model and its measured performance."""
    findings_first: bool = False
    """Whether Findings come before Impressions, as in a radiologist's report."""

    @property
    def lines(self) -> list[str]:
        """All lines, in the order in which the SR shows them."""
        if self.findings_first:
            return [*self.images, *self.summary, *self.method]
        return [*self.summary, *self.images, *self.method]


def word(report: Report) -> Wording:
    """The text of a classifier's report, with the flagged findings first.

    The flagged findings are repeated under each image only if several images have findings.
    """
    summary = [f"UNVERIFIED AI. {outcome(report)}", *_flagged_lines(report.findings)]
    if borderline := borderline_names(report):
        summary.append(f"Borderline, not flagged: {', '.join(borderline)}. Most such findings are false.")
    summary += [_MIRRORED.format(image_name(image)) for image in report.images if image.mirrored]
    summary += [line for image in report.images for line in coverage_lines(image)]
    summary += [*standing(report), *notices(report)]

    several = len([image for image in report.images if image.findings]) > 1
    images = [line for image in report.images for line in _image_lines(image, with_flagged=several)]
    if not_assessed := [finding.concept.meaning for finding in report.findings if finding.flagged is None]:
        images.append(f"Not assessed by this model: {', '.join(not_assessed)}.")
    return Wording(summary, images, method(report))


def outcome(report: Report) -> str:
    """The result in one line: what is flagged, or why nothing was read."""
    if report.status != "done":
        return f"NOT READ ({report.status}): {report.reason}. Nothing can be concluded about this study."
    if flagged := ranked([finding for finding in report.findings if finding.flagged]):
        return f"Flagged: {', '.join(map(sided_name, flagged))}."
    if report.pruned:
        return "No finding was flagged on the images that are still stored."
    return "No finding was flagged."


def series_description(report: Report) -> str:
    """The outcome in a few words, as a viewer's list of series shows it."""
    parts = []
    if report.draft:
        parts.append("draft")
    elif report.no_draft:
        parts.append("no draft")
    if report.status == "done":
        flagged = {finding.label for finding in report.findings if finding.flagged}.union(report.pruned_flags)
        parts.append(f"{len(flagged)} flagged" if flagged else "none flagged")
        if not report.complete:
            parts.append("incomplete")
    else:
        parts.append("not read")
    return f"AI {report.algorithm.task}: {', '.join(parts)} (unverified)"


def standing(report: Report) -> list[str]:
    """Lines that say what the result lacks, and how it relates to earlier results for the study."""
    lines = []
    if report.no_draft:
        lines.append(f"NO DRAFT, so these are the classifier's findings alone: {report.no_draft}.")
    if report.status == "done" and not report.complete:
        lines.append("INCOMPLETE: at least one image or frame of this study could not be read.")
    if report.pruned:
        images = _counted(report.pruned, "earlier image")
        lines.append(f"NOT READ, as no longer stored: {images}. See the earlier result.")
    if report.pruned_flags:
        labels = ", ".join(report.pruned_flags).replace("_", " ")
        lines.append(f"STILL FLAGGED, from the earlier result: {labels}.")
    lines += _clash_lines(report)
    if report.replaces:
        lines.append("This result replaces an earlier one for this study.")
    return lines


def notices(report: Report) -> list[str]:
    """Warnings about how far the result can be trusted. The last is always `NOTICE`."""
    lines = [
        f"{finding.concept.meaning} is UNVALIDATED: the model had a few examples of it, and is unmeasured on it."
        for finding in report.findings
        if finding.unvalidated
    ]
    classifier = report.classifier or report.algorithm
    if report.status == "done":
        lines += classifier.warnings
    if report.status == "done" and classifier.caveat:
        lines.append(classifier.caveat)
    if any(image.slide for image in report.images):
        lines.append(_SLIDE_NOTICE)
    if any(image.timeline for image in report.images):
        lines.append(_RECORDING_NOTICE)
    return [*lines, NOTICE]


def method(report: Report) -> list[str]:
    """Two lines for each model: which bundle it is, and its measured performance."""
    lines = []
    for algorithm in report.algorithms:
        bundle = f"bundle {algorithm.name}, SHA-256 {algorithm.digest}"
        lines += [f"{algorithm.title}: {bundle}, wetread {algorithm.software_version}.", algorithm.performance]
    return lines


def coverage_lines(image: ImageResult) -> list[str]:
    """Lines that say how much of a slide or a recording was read, and how much of that is flagged."""
    return [*_slide_lines(image), *_timeline_lines(image)]


def unread(image: ImageResult) -> str:
    """The line that says why an image was not read."""
    return f"{image_name(image)} was not read: {image.reason}."


def image_name(image: ImageResult) -> str:
    """An image's name: its UID, which leaves no doubt, and the numbers that a viewer shows."""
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


def borderline_names(report: Report) -> list[str]:
    """The names of the borderline findings, highest score first."""
    return [finding_name(finding) for finding in ranked(report.findings) if finding.borderline]


def ranked(findings: list[Finding]) -> list[Finding]:
    """The findings, highest score first."""
    return sorted(findings, key=lambda finding: -finding.score)


def _image_lines(image: ImageResult, with_flagged: bool) -> Iterator[str]:
    if image.status != "done":
        yield unread(image)
        return
    if image.findings:
        yield f"{_slide_name(image)}. {image_name(image)}:" if image.slide else f"{image_name(image)}:"
    if with_flagged:
        yield from _flagged_lines(image.findings)
    yield from map(_unflagged_line, ranked([finding for finding in image.findings if finding.flagged is False]))
    if image.slide:
        yield from _region_lines(image.slide)
    for finding, track in image.tracks:
        yield from _event_lines(finding, track)


def _flagged_lines(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in ranked([finding for finding in findings if finding.flagged]):
        side = f" Side: {finding.side}." if finding.side else ""
        yield (
            f"{finding_name(finding)}: FLAGGED, score {finding.score:.4f}, threshold {finding.threshold:.4f} "
            f"({finding.performance}).{side}"
        )


def _unflagged_line(finding: Finding) -> str:
    level = "not flagged, BORDERLINE" if finding.borderline else "not flagged"
    thresholds = f"threshold {finding.threshold:.4f}"
    if finding.borderline_threshold is not None:
        thresholds += f", borderline from {finding.borderline_threshold:.4f}"
    return f"{finding_name(finding)}: {level}, score {finding.score:.4f}, {thresholds} ({finding.performance})."


def _clash_lines(report: Report) -> Iterator[str]:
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


def _timeline_lines(image: ImageResult) -> Iterator[str]:
    timeline = image.timeline
    if timeline is None:
        return
    yield f"{image_name(image)}: {timeline.read_frames} of its {timeline.frames} frames were read."
    for finding, track in image.tracks:
        if track.events:
            yield (
                f"{finding_name(finding)}: {_counted(track.flagged_frames, 'flagged frame')} in "
                f"{_counted(track.flagged_events, 'event')}. The strongest is at {_place(track.events[0])}."
            )
        elif track.flagged_frames:
            frames = _counted(track.flagged_frames, "frame")
            yield f"{finding_name(finding)}: {frames} reached the threshold, but in no sustained event."
    if timeline.skipped:
        causes = ", ".join(f"{count} {cause}" for cause, count in timeline.skipped.items())
        yield f"Frames NOT READ: {causes}."


def _event_lines(finding: Finding, track: Track) -> Iterator[str]:
    for number, event in enumerate(track.events, start=1):
        yield (
            f"{finding_name(finding)}, event {number} of {track.flagged_events}: {_place(event)}, "
            f"{event.flagged_frames} flagged, highest score {event.score:.4f} in frame {event.peak_frame}."
        )
    unlisted = track.flagged_events - len(track.events)
    if track.events and unlisted > 0:
        yield f"{finding_name(finding)}: NOT LISTED, {_counted(unlisted, 'weaker event')}."


def _place(event: FrameEvent) -> str:
    """Where an event is in its recording: its frames and, if they are known, its times."""
    first, last = event.first_frame, event.last_frame
    frames = f"frame {first}" if first == last else f"frames {first} to {last}"
    if not event.seconds:
        return frames
    start, end = _clock_time(event.seconds[0]), _clock_time(event.seconds[-1])
    return f"{frames} ({start})" if start == end else f"{frames} ({start} to {end})"


def _clock_time(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}"


def _slide_lines(image: ImageResult) -> Iterator[str]:
    slide = image.slide
    if slide is None or image.findings[0].flagged is None:
        return
    yield (
        f"{_slide_name(image)}: {slide.flagged_fields} of the {slide.read_fields} fields that were read are flagged "
        f"({slide.flagged_fields / slide.read_fields:.1%})."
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
            f"Region {number} of {slide.flagged_regions}: {region.fields} flagged, highest score {region.score:.4f}, "
            f"at X {min(xs):z.2f} to {max(xs):.2f} mm and Y {min(ys):z.2f} to {max(ys):.2f} mm {system}."
        )


def _slide_name(image: ImageResult) -> str:
    return f"Slide {image.header.text('ContainerIdentifier') or image.header.text('SeriesInstanceUID')}"


def _counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count} {thing}s"
