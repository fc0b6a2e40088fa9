"""Reading an image of one frame, such as a radiograph, a micrograph or a photograph."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dicom_node.dataset.files import parse_geometry
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.films.copies import structure_of
from dicom_node.imaging.films.restoring import Restored
from dicom_node.imaging.pixels import Decoded
from dicom_node.results.presentation.drawing import thumbnail
from dicom_node.results.report import Finding, HeatMap, ImageResult
from models.bundle.manifest import Manifest
from models.errors import NoScoreError
from models.inference.classifier import Classifier, Prediction
from models.inference.pictures.scale import objection
from models.inference.runtime.devices import spare_cores
from models.inference.threads.budget import IN_FLIGHT
from worker.inference.decoding.processes import decoders
from worker.inference.readers.image_result import ImageReading, Places, check_header, findings, unread
from worker.inference.timing import timed


def read_still(classifier: Classifier, header: Header, path: Path, alone: bool = True) -> ImageReading:
    """Decode and score one image. A film that is not `alone` in its study keeps what it takes to tell its copies."""
    with IN_FLIGHT.holding(pixel_values(header)):
        return _read(classifier, header, path, alone)


def pixel_values(header: Header) -> int:
    """The number of values in a frame of the image, as its header says. A decoder accepts no other number."""
    sizes = (header.text(keyword) for keyword in ("Rows", "Columns", "SamplesPerPixel"))
    return math.prod(int(size) for size in sizes if size.isdecimal())


def _read(classifier: Classifier, header: Header, path: Path, alone: bool) -> ImageReading:
    manifest = classifier.manifest
    try:
        decoded, prediction = _first_suitable(classifier, _renderings(classifier, header, path))
    except (UnreadableError, UnsupportedError) as error:
        return unread(header, error)
    except NoScoreError as error:
        return unread(header, UnreadableError(str(error)))
    details: dict[str, Any] = {
        "window": decoded.window,
        "input_sha256": prediction.input_sha256,
        "distance": prediction.distance,
    }
    if isinstance(decoded, Restored):
        details |= _how_restored(manifest, decoded, prediction)
    if prediction.refusal:
        return ImageReading(ImageResult(header, "declined", prediction.refusal), details)
    small = min(decoded.picture[prediction.crop].shape[:2]) < manifest.preprocessing.side
    found = findings(manifest, prediction.scores, small, details.get("places"))
    maps = _maps(decoded, prediction, found) if classifier.heat_maps else []
    result = ImageResult(header, "done", findings=found, maps=maps, mirrored=prediction.mirrored)
    structure = structure_of(decoded.picture) if isinstance(decoded, Restored) and not alone else None
    return ImageReading(result, details | {"small": small}, structure)


def _renderings(classifier: Classifier, header: Header, path: Path) -> Iterator[Decoded]:
    """The pictures that the image may stand for, the likeliest first, unless its header rules it out."""
    manifest = classifier.manifest
    if manifest.preprocessing.restores:
        with path.open("rb") as stream:
            header = Header(parse_geometry(stream))  # A view code lies past the end of `header`.
    check_header(header, manifest)
    for decoded in decoders(spare_cores(classifier.device)).renderings(path, manifest.preprocessing):
        if manifest.scale and header.pixel_microns:
            width = header.pixel_microns * decoded.picture.shape[1]
            if cause := objection(width, manifest.scale):
                raise UnsupportedError(cause)
        yield decoded


def _first_suitable(classifier: Classifier, renderings: Iterator[Decoded]) -> tuple[Decoded, Prediction]:
    """The first picture that passes the suitability check or, if none does, the first of all."""
    first: tuple[Decoded, Prediction] | None = None
    while True:
        with timed("decode"):
            decoded = next(renderings, None)
        if decoded is None:
            break
        with timed("model"):
            prediction = classifier.read(decoded.picture)
        if not prediction.refusal:
            return decoded, prediction
        if first is None:
            first = decoded, prediction
    assert first is not None
    decoded, prediction = first
    if isinstance(decoded, Restored) and decoded.contradiction:
        prediction = replace(prediction, refusal=f"{prediction.refusal}, and {decoded.contradiction}")
    return decoded, prediction


def _how_restored(manifest: Manifest, film: Restored, prediction: Prediction) -> dict[str, Any]:
    """For the audit record: how a film was put upright and cut, and where its flagged findings are."""
    rows, columns = prediction.crop
    details = {"steps": film.steps, "area": film.stored((columns.start, rows.start, columns.stop, rows.stop))}
    if prediction.refusal:
        return details
    places: Places = {}
    for column, label in enumerate(manifest.labels):
        wanted = label.flags(prediction.scores[column]) and (label.placed or label.sided)
        if wanted and (place := prediction.place(column)):
            places[label.name] = {
                "regions": [film.stored(region) for region in place.regions] if label.placed else [],
                "side": place.side if label.sided and not prediction.mirrored else None,
            }
    return details | {"mirrored": prediction.mirrored, "places": places}


def _maps(decoded: Decoded, prediction: Prediction, found: list[Finding]) -> list[HeatMap]:
    """What the summary picture shows of each flagged finding, the highest score first."""
    flagged = {column: finding for column, finding in enumerate(found) if finding.flagged}
    if not flagged:
        return []
    with timed("write"):
        picture = thumbnail(decoded.picture[prediction.crop])
    maps = [
        HeatMap(finding, picture, prediction.heat.get(column), outlines=_outlines(prediction, column, finding))
        for column, finding in flagged.items()
    ]
    return sorted(maps, key=lambda one: -one.finding.score)


def _outlines(prediction: Prediction, column: int, finding: Finding) -> list[list[float]]:
    """A finding's regions, in shares of the part of the picture that was read."""
    place = prediction.place(column)
    if not (place and finding.regions):
        return []
    rows, columns = prediction.crop
    origin, size = (columns.start, rows.start) * 2, (columns.stop - columns.start, rows.stop - rows.start) * 2
    return [
        [(edge - start) / length for edge, start, length in zip(region, origin, size, strict=True)]
        for region in place.regions
    ]
