"""A report in words. Nothing here calls a study normal or a finding absent."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dicom_node.results.report import Finding, FrameEvent, ImageResult, Report, Slide, Track

NOTICE = (
    "UNVERIFIED machine output for research use only. No physician has reviewed it, and it is not a diagnosis. "
    "A finding that is not flagged is not ruled out."
)
_SLIDE_NOTICE = (
    "Performance on whole slides is unmeasured. A slide has the score of its highest field, "
    "so among many fields some false flags are to be expected."
)
_MIRRORED = "{} looks mirrored, so no side is named. It was stored the wrong way round, or the heart lies on the right."
_RECORDING_NOTICE = (
    "Performance on whole studies is unmeasured. A recording has the score of its highest frame, "
    "so among many frames some false flags are to be expected."
)


@dataclass(frozen=True)
class Wording:
    summary: list[str]
    images: list[str]
    method: list[str]
    findings_first: bool = False

    @property
    def lines(self) -> list[str]:
        first, second = (self.images, self.summary) if self.findings_first else (self.summary, self.images)
        return [*first, *second, *self.method]


def word(report: Report) -> Wording:
    """Flagged findings first. Their lines are repeated under each image only where there is a choice of image."""
    summary = [f"UNVERIFIED AI. {outcome(report)}", *_flagged_lines(report.findings)]
    if borderline := borderline_names(report):
        summary.append(f"Borderline, not flagged: {', '.join(borderline)}. Most such findings are false.")
    summary += [_MIRRORED.format(image_name(image)) for image in report.images if image.mirrored]
    summary += [line for image in report.images for line in coverage_lines(image)]
    several = sum(bool(image.findings) for image in report.images) > 1
    images = [line for image in report.images for line in _image_lines(image, several)]
    if skipped := [finding.concept.meaning for finding in report.findings if finding.flagged is None]:
        images.append(f"Not assessed by this model: {', '.join(skipped)}.")
    return Wording([*summary, *standing(report), *notices(report)], images, method(report))


def standing(report: Report) -> list[str]:
    lines = [
        report.no_draft and f"NO DRAFT, so these are the classifier's findings alone: {report.no_draft}.",
        report.status == "done"
        and not report.complete
        and "INCOMPLETE: at least one image or frame of this study could not be read.",
        report.pruned
        and f"NOT READ, as no longer stored: {_counted(report.pruned, 'earlier image')}. See the earlier result.",
        report.pruned_flags
        and f"STILL FLAGGED, from the earlier result: {', '.join(report.pruned_flags).replace('_', ' ')}.",
        *_clash_lines(report),
        report.replaces and "This result replaces an earlier one for this study.",
    ]
    return [line for line in lines if isinstance(line, str)]


def _clash_lines(report: Report) -> Iterator[str]:
    series = defaultdict(list)
    for image in report.images:
        series[image.reference.sop_instance_uid].append(image.reference.series_uid)
    for uid, shared_by in series.items():
        if len(shared_by) > 1:
            yield (
                f"UID CLASH: {len(shared_by)} images have the same SOP Instance UID {uid}, in the series "
                f"{' and '.join(shared_by)}. This result covers each of them, but a PACS may have kept only one."
            )


def notices(report: Report) -> list[str]:
    caveat = report.algorithms[-1].caveat if report.status == "done" else None
    slides = _SLIDE_NOTICE if any(image.slide for image in report.images) else None
    recordings = _RECORDING_NOTICE if any(image.timeline for image in report.images) else None
    unvalidated = [
        f"{finding.concept.meaning} is UNVALIDATED: the model had a few examples of it, and is unmeasured on it."
        for finding in report.findings
        if finding.unvalidated
    ]
    return [notice for notice in (*unvalidated, caveat, slides, recordings, NOTICE) if notice]


def coverage_lines(image: ImageResult) -> list[str]:
    """How much of a slide or a recording was read, and how much of that is flagged."""
    return [*_slide_lines(image), *_timeline_lines(image)]


def _timeline_lines(image: ImageResult) -> Iterator[str]:
    if not (timeline := image.timeline):
        return
    yield f"{image_name(image)}: {timeline.read_frames} of its {timeline.frames} frames were read."
    for finding, track in image.tracks:
        if track.events:
            yield (
                f"{finding_name(finding)}: {_counted(track.flagged_frames, 'flagged frame')} in "
                f"{_counted(track.flagged_events, 'event')}. The strongest is at {_place(track.events[0])}."
            )
    if timeline.skipped:
        yield f"Frames NOT READ: {', '.join(f'{count} {cause}' for cause, count in timeline.skipped.items())}."


def _slide_lines(image: ImageResult) -> Iterator[str]:
    if not (slide := image.slide) or image.findings[0].flagged is None:
        return
    yield (
        f"{_slide_name(image)}: {slide.flagged_fields} of the {slide.read_fields} fields that were read are flagged "
        f"({slide.flagged_fields / slide.read_fields:.1%})."
    )
    if skipped := slide.tissue_fields - slide.read_fields:
        yield f"NOT READ, as unlike the training images: {skipped} of its {slide.tissue_fields} fields of tissue."
    if not slide.surely_whole:
        yield "PARTS MAY BE MISSING: the slide does not say how many parts it has. Their area would look like glass."


def method(report: Report) -> list[str]:
    return [
        line
        for one in report.algorithms
        for line in (
            f"{one.title}: bundle {one.name}, SHA-256 {one.digest}, wetread {one.software_version}.",
            one.performance,
        )
    ]


def image_name(image: ImageResult) -> str:
    """As a viewer labels it, with the UID to settle any doubt."""
    return f"Image {image.header.sop_instance_uid}" + (f" ({numbers})" if (numbers := numbers_of(image)) else "")


def numbers_of(image: ImageResult) -> str:
    return ", ".join(
        f"{word} {number}"
        for word, keyword in (("series", "SeriesNumber"), ("instance", "InstanceNumber"))
        if (number := image.header.text(keyword)).isdecimal()
    )


def unread(image: ImageResult) -> str:
    return f"{image_name(image)} was not read: {image.reason}."


def series_description(report: Report) -> str:
    """The outcome as the study list shows it."""
    flagged = len({finding.label for finding in report.findings if finding.flagged}.union(report.pruned_flags))
    said = f"{flagged or 'none'} flagged" if report.status == "done" else "not read"
    said = f"{'draft' if report.draft else 'no draft'}, {said}" if report.draft or report.no_draft else said
    partly = ", incomplete" if report.status == "done" and not report.complete else ""
    return f"AI {report.algorithm.task}: {said}{partly} (unverified)"


def outcome(report: Report) -> str:
    if report.status != "done":
        return f"NOT READ ({report.status}): {report.reason}. Nothing can be concluded about this study."
    if flagged := ranked([finding for finding in report.findings if finding.flagged]):
        return f"Flagged: {', '.join(map(sided_name, flagged))}."
    return "No finding was flagged on the images that are still stored." if report.pruned else "No finding was flagged."


def borderline_names(report: Report) -> list[str]:
    return [finding_name(finding) for finding in ranked(report.findings) if finding.borderline]


def _flagged_lines(findings: Sequence[Finding]) -> list[str]:
    return [
        f"{finding_name(finding)}: FLAGGED, score {finding.score:.4f}, threshold {finding.threshold:.4f} "
        f"({finding.performance}).{f' Side: {finding.side}.' if finding.side else ''}"
        for finding in ranked([finding for finding in findings if finding.flagged])
    ]


def _unflagged_line(finding: Finding) -> str:
    level = f"not flagged{', BORDERLINE' if finding.borderline else ''}"
    lower = "" if finding.borderline_threshold is None else f", borderline from {finding.borderline_threshold:.4f}"
    return (
        f"{finding_name(finding)}: {level}, score {finding.score:.4f}, threshold {finding.threshold:.4f}{lower} "
        f"({finding.performance})."
    )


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


def _event_lines(finding: Finding, track: Track) -> Iterator[str]:
    for number, event in enumerate(track.events, start=1):
        yield (
            f"{finding_name(finding)}, event {number} of {track.flagged_events}: {_place(event)}, "
            f"{event.flagged_frames} flagged, highest score {event.score:.4f} in frame {event.peak_frame}."
        )
    if (rest := track.flagged_events - len(track.events)) > 0:
        yield f"{finding_name(finding)}: NOT LISTED, {_counted(rest, 'weaker event')}."


def _place(event: FrameEvent) -> str:
    first, last = event.first_frame, event.last_frame
    frames = f"frame {first}" if first == last else f"frames {first} to {last}"
    times = dict.fromkeys(
        f"{time // 3600}:{time // 60 % 60:02}:{time % 60:02}" for time in map(int, event.seconds or ())
    )
    return f"{frames} ({' to '.join(times)})" if times else frames


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def finding_name(finding: Finding) -> str:
    return finding.concept.meaning + " (unvalidated)" * finding.unvalidated


def sided_name(finding: Finding) -> str:
    return f"{finding_name(finding)} ({finding.side})" if finding.side else finding_name(finding)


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


def ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.score)
