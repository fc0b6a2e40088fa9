"""Putting a summary picture together: what is marked, in which colour, and what its legend says."""

from collections.abc import Iterator
from itertools import cycle

from PIL import Image

from dicom_node.results.presentation.drawing import panels
from dicom_node.results.presentation.drawing.legend import WIDTH, Note, legend
from dicom_node.results.presentation.drawing.lettering import AMBER, GREY, MARK_COLOURS, WHITE, drawn_name
from dicom_node.results.presentation.findings import by_urgency
from dicom_node.results.presentation.images import counted, frames_of, listed, numbers_of
from dicom_node.results.presentation.wording import lateness
from dicom_node.results.report import HeatMap, ImageResult, Report

_CLEARANCE = 64
"""Free space above and below colour pictures. Viewers print their own text over the corners of an image."""


def drawn(report: Report, image: ImageResult) -> Image.Image:
    """The summary picture of one image of a report, which must have maps. The legend is to the right of the image."""
    flagged = [finding for finding in by_urgency(image.findings) if finding.flagged]
    maps = shown_maps(image)
    is_film = maps[0].picture.mode == "L" and not (image.slide or image.timeline)
    marked = {one.finding.label for one in maps if (one.outlines if is_film else one.values is not None)}
    colours = dict(zip((one.label for one in flagged if one.label in marked), cycle(MARK_COLOURS), strict=False))
    if image.slide:
        panel, clearance = panels.slide_panel(maps[0], colours), 0
    elif is_film:
        panel, clearance = panels.film_panel(maps, colours), 0
    else:
        panel, clearance = panels.paired_panels(maps, colours), _CLEARANCE
    key = legend(flagged, colours, list(_notes(report, image, bool(marked))), panel.height + 2 * clearance)
    # An even width: JPEG keeps the colour of every second column, and some decoders fail on an odd number of them.
    sheet = Image.new("RGB", (panel.width + panel.width % 2 + WIDTH, key.height))
    sheet.paste(panel, (0, (sheet.height - panel.height) // 2))
    sheet.paste(key, (sheet.width - WIDTH, 0))
    return sheet


def shown_maps(image: ImageResult) -> list[HeatMap]:
    """The maps that an image's picture shows, the most urgent first.

    In a recording, every finding's first event comes before any second one, and only the first few frames are shown.
    """
    ranked = [
        (rank, place, heat_map)
        for place, finding in enumerate(by_urgency(image.findings))
        for rank, heat_map in enumerate(one for one in image.maps if one.finding.label == finding.label)
    ]
    maps = [heat_map for _, _, heat_map in sorted(ranked, key=lambda entry: entry[:2])]
    frames = list(dict.fromkeys(heat_map.frame for heat_map in maps))[: panels.SHOWN_FRAMES]
    return [heat_map for heat_map in maps if heat_map.frame in frames]


def _notes(report: Report, image: ImageResult, is_marked: bool) -> Iterator[Note]:
    if borderline := [drawn_name(finding) for finding in by_urgency(image.findings) if finding.borderline]:
        yield f"Borderline, not flagged: {listed(borderline, 4)}.", WHITE
    for _, track in image.tracks:
        if track.events:
            yield f"{counted(track.flagged_events, 'event')}. Strongest: {frames_of(track.events[0])}.", WHITE
    if image.slide:
        yield f"Outlined: {image.slide.flagged_fields} flagged fields, of {image.slide.read_fields} read.", WHITE
        if image.slide.read_fields < image.slide.tissue_fields:
            yield "Blue: tissue that was NOT READ.", (120, 170, 255)
    elif is_marked:
        yield "An outline shows where the model looked. It is not the edge of a lesion.", GREY
    if image.mirrored:
        yield "The film looks mirrored.", AMBER
    if not report.complete:
        yield "INCOMPLETE: see the report.", AMBER
    for line in (*report.algorithm.warnings, *lateness(report)):
        yield line, AMBER
    yield f"{report.algorithm.name} on {numbers_of(image) or 'an image of this study'}", GREY
