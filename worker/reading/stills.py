"""An image of one frame."""

from pathlib import Path

from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.header import Header
from dicom_node.pixels import decode
from dicom_node.results.drawing import thumbnail
from dicom_node.results.report import HeatMap, ImageResult
from models.colon.scale import objection
from models.reader import Reader
from worker.reading.outcomes import ImageReading, check_header, findings, unread
from worker.reading.stages import timed


def read_still(reader: Reader, header: Header, path: Path) -> ImageReading:
    manifest = reader.manifest
    try:
        check_header(header, manifest)
        with timed("decode"), path.open("rb") as stream:
            decoded = decode(stream, manifest.preprocessing.colour)
        if manifest.scale and header.pixel_microns:
            width = header.pixel_microns * decoded.picture.shape[1]
            if cause := objection(width, manifest.scale):
                raise UnsupportedError(cause)
    except (UnreadableError, UnsupportedError) as error:
        return unread(header, error)
    with timed("model"):
        verdict = reader.read(decoded.picture)
    details = {"window": decoded.window, "input_sha256": verdict.input_sha256, "distance": verdict.distance}
    if verdict.refusal:
        return ImageReading(ImageResult(header, "declined", verdict.refusal), details)
    small = min(decoded.picture.shape[:2]) < manifest.preprocessing.side
    found, maps = findings(manifest, verdict.scores, small), []
    if verdict.heat:
        with timed("write"):
            picture = thumbnail(decoded.picture)
        maps = [HeatMap(found[column], picture, heat) for column, heat in verdict.heat.items()]
        maps.sort(key=lambda one: -one.finding.score)
    return ImageReading(ImageResult(header, "done", findings=found, maps=maps), details | {"small": small})
