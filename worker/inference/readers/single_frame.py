"""An image of one frame."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dicom_node.dataset.files import parse_geometry
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.films.copies import structure_of
from dicom_node.imaging.films.restoring import Restored, restore
from dicom_node.imaging.pixels import Decoded, decode
from dicom_node.results.presentation.drawing import thumbnail
from dicom_node.results.report import Finding, HeatMap, ImageResult
from models.bundle.manifest import Manifest
from models.inference.classifier import Classifier, Prediction
from models.inference.pictures.scale import objection
from worker.inference.readers.image_result import ImageReading, Places, check_header, findings, unread
from worker.inference.timing import timed


def read_still(reader: Classifier, header: Header, path: Path, alone: bool = True) -> ImageReading:
    """A film that is not `alone` in its study keeps what it takes to tell its copies."""
    manifest = reader.manifest
    try:
        decoded, verdict = _first_suitable(reader, _renderings(manifest, header, path))
    except (UnreadableError, UnsupportedError) as error:
        return unread(header, error)
    details: dict[str, Any] = {
        "window": decoded.window,
        "input_sha256": verdict.input_sha256,
        "distance": verdict.distance,
    }
    if isinstance(decoded, Restored):
        details |= _how_restored(manifest, decoded, verdict)
    if verdict.refusal:
        return ImageReading(ImageResult(header, "declined", verdict.refusal), details)
    small = min(decoded.picture[verdict.frame].shape[:2]) < manifest.preprocessing.side
    found = findings(manifest, verdict.scores, small, details.get("places"))
    result = ImageResult(header, "done", findings=found, maps=_maps(decoded, verdict, found), mirrored=verdict.mirrored)
    structure = structure_of(decoded.picture) if isinstance(decoded, Restored) and not alone else None
    return ImageReading(result, details | {"small": small}, structure)


def _renderings(manifest: Manifest, header: Header, path: Path) -> Iterator[Decoded]:
    """The pictures that the image may stand for, the likeliest first. Most images have one."""
    with path.open("rb") as stream:
        if manifest.preprocessing.restores:
            check_header(Header(parse_geometry(stream)), manifest)  # A view code lies past the end of `header`.
            yield from restore(stream)
            return
        check_header(header, manifest)
        decoded = decode(stream, manifest.preprocessing.colour)
    if manifest.scale and header.pixel_microns:
        width = header.pixel_microns * decoded.picture.shape[1]
        if cause := objection(width, manifest.scale):
            raise UnsupportedError(cause)
    yield decoded


def _first_suitable(reader: Classifier, renderings: Iterator[Decoded]) -> tuple[Decoded, Prediction]:
    """Where the header leaves doubt, the suitability check decides. If it declines all, the first one stands."""
    declined: list[tuple[Decoded, Prediction]] = []
    while True:
        with timed("decode"):
            if (decoded := next(renderings, None)) is None:
                break
        with timed("model"):
            verdict = reader.read(decoded.picture)
        if not verdict.refusal:
            return decoded, verdict
        declined = declined or [(decoded, verdict)]
    ((decoded, verdict),) = declined
    if isinstance(decoded, Restored) and decoded.contradiction:
        verdict = replace(verdict, refusal=f"{verdict.refusal}, and {decoded.contradiction}")
    return decoded, verdict


def _how_restored(manifest: Manifest, film: Restored, verdict: Prediction) -> dict[str, Any]:
    rows, columns = verdict.frame
    details = {"steps": film.steps, "area": film.stored((columns.start, rows.start, columns.stop, rows.stop))}
    if verdict.refusal:
        return details
    places: Places = {}
    for column, label in enumerate(manifest.labels):
        if label.flags(verdict.scores[column]) and (label.placed or label.sided) and (place := verdict.place(column)):
            places[label.name] = {
                "regions": [film.stored(region) for region in place.regions] if label.placed else [],
                "side": place.side if label.sided and not verdict.mirrored else None,
            }
    return details | {"mirrored": verdict.mirrored, "places": places}


def _maps(decoded: Decoded, verdict: Prediction, found: list[Finding]) -> list[HeatMap]:
    if not verdict.heat:
        return []
    with timed("write"):
        picture = thumbnail(decoded.picture[verdict.frame])
    maps = [HeatMap(found[column], picture, heat) for column, heat in verdict.heat.items()]
    return sorted(maps, key=lambda one: -one.finding.score)
