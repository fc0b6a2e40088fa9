"""Reading whole slides (DICOM PS3.3 section A.32.8).

One level of each slide's pyramid is read field by field, and its first instance carries the result.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.slides.levels import Level, SidePictureError, choose_levels, why_not_chosen
from dicom_node.imaging.slides.matrix import Matrix
from dicom_node.results.report import HeatMap, ImageResult, Region, Slide
from models.bundle.manifest import ConnectedMean, Scale, reaches
from models.inference.classifier import Classifier
from models.inference.pictures.scale import objection
from models.inference.tiles import MAX_FIELDS, MIN_READ_SHARE, Grid, TileScan, slide_score
from worker.audit.hashing import digest
from worker.inference.readers.image_result import ImageReading, check_header, findings, unread

_REGIONS = 5
"""The most regions that are listed."""
_FIELD_PIXELS = 224
"""How many pixels across a field should have: the detail of a training image."""


def read_slides(classifier: Classifier, images: Mapping[Path, Header]) -> dict[Path, ImageReading]:
    """A reading for each instance of the study's slides. Those of the levels that are not used are declined."""
    scale = classifier.manifest.scale
    assert scale is not None
    readings: dict[Path, ImageReading] = {}
    levels: dict[Level, list[Path]] = defaultdict(list)
    for path, header in sorted(images.items(), key=lambda image: image[1].sop_instance_uid):
        try:
            check_header(header, classifier.manifest)
            levels[Level.read(header, path)].append(path)
        except (UnreadableError, UnsupportedError) as error:
            readings[path] = replace(unread(header, error), details={"companion": isinstance(error, SidePictureError)})
    microns = scale.field_microns / _FIELD_PIXELS
    chosen = choose_levels(levels, microns)
    for level, paths in levels.items():
        try:
            if level not in chosen:
                raise UnsupportedError(why_not_chosen(level, chosen, microns))
            scan, surely_whole = _scan(classifier, scale, level, paths)
            result = _result(classifier, images[paths[0]], level, scan, surely_whole)
        except (UnreadableError, UnsupportedError) as error:
            covered = level not in chosen and any(taken.covers(level) for taken in chosen)
            readings |= {path: replace(unread(images[path], error), details={"companion": covered}) for path in paths}
        else:
            # A corrected label or origin changes what the result says, though the pixels are the same.
            said = [images[paths[0]].text("ContainerIdentifier"), level.spacing, level.origin, level.orientation]
            details = {"input_sha256": digest([scan.input_sha256, *said])}
            readings |= {path: ImageReading(ImageResult(images[path], "done"), details) for path in paths}
            readings[paths[0]] = ImageReading(result, details)
    return readings


def _scan(classifier: Classifier, scale: Scale, level: Level, paths: Sequence[Path]) -> tuple[TileScan, bool]:
    """The scan of a level, and whether it is certain that all of the level has arrived."""
    rule = classifier.manifest.study_rule
    if isinstance(rule, ConnectedMean) and rule.declines:
        raise UnsupportedError(
            f"{classifier.manifest.name} reads single fields only: it would flag too many whole slides falsely"
        )
    between_rows, between_columns = (1000 * spacing for spacing in level.spacing)
    width = min(scale.field_microns, level.rows * between_rows, level.columns * between_columns)
    if cause := objection(width, scale):
        raise UnsupportedError(cause)
    grid = Grid((level.rows, level.columns), (round(width / between_rows), round(width / between_columns)))
    if math.prod(grid.counts) > MAX_FIELDS:
        raise UnreadableError(f"the slide is larger than the limit of {MAX_FIELDS:,} fields")
    matrix = Matrix(level, paths)
    scan = TileScan.run(classifier, grid, matrix.cut)
    if not scan.tissue:
        raise UnsupportedError("no stained tissue was found on it")
    if scan.read < MIN_READ_SHARE * scan.tissue:
        subject = classifier.manifest.suitability.subject
        raise UnsupportedError(f"only {scan.read} of its {scan.tissue} fields of tissue look like {subject}")
    scan.settle(classifier, matrix.cut)
    return scan, matrix.surely_whole


def _result(classifier: Classifier, header: Header, level: Level, scan: TileScan, surely_whole: bool) -> ImageResult:
    """The slide's score and counts. Unless the slide is flagged, its flagged fields are only counted."""
    manifest = classifier.manifest
    (finding,) = findings(manifest, [slide_score(scan.values, manifest.study_rule, manifest.labels[0])])
    patches = [] if finding.threshold is None else scan.patches(finding.threshold)
    if not (finding.flagged or surely_whole):  # A flag holds whatever is missing, but its absence does not.
        raise UnreadableError("the slide may be incomplete: it has gaps, and does not say how many parts it has")
    listed = patches[:_REGIONS] if finding.flagged else []
    regions = [
        Region(patch.fields, patch.score, [(x, y) for x, y in level.outline(*patch.box).round(3).tolist()])
        for patch in listed
    ]
    slide = Slide(
        microns_per_pixel=round(level.microns, 3),
        tissue_fields=scan.tissue,
        read_fields=scan.read,
        flagged_fields=sum(patch.fields for patch in patches),
        flagged_regions=len(patches),
        regions=regions,
        placed=level.placed,
        surely_whole=surely_whole,
    )
    maps = []
    if finding.flagged and classifier.heat_maps:
        flagged = reaches(scan.values, finding.threshold)
        maps.append(HeatMap(finding, Image.fromarray(scan.overview), scan.values, flagged=flagged))
    return ImageResult(header, "done", findings=[finding], slide=slide, maps=maps)
