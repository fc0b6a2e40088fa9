"""An image of one frame."""

from pathlib import Path

from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.header import Header
from dicom_node.pixels import decode
from dicom_node.sr.report import ImageResult
from models.colon.scale import objection
from models.reader import Reader
from worker.reading.outcomes import ImageReading, check_header, findings, unread


def read_still(reader: Reader, header: Header, path: Path) -> ImageReading:
    manifest = reader.manifest
    try:
        check_header(header, manifest)
        with path.open("rb") as stream:
            decoded = decode(stream, manifest.preprocessing.colour)
        if manifest.scale and header.pixel_microns:
            width = header.pixel_microns * decoded.picture.shape[1]
            if cause := objection(width, manifest.scale):
                raise UnsupportedError(cause)
    except (UnreadableError, UnsupportedError) as error:
        return unread(header, error)
    verdict = reader.read(decoded.picture)
    details = {"window": decoded.window, "input_sha256": verdict.input_sha256, "distance": verdict.distance}
    if verdict.refusal:
        return ImageReading(ImageResult(header, "declined", verdict.refusal), details)
    small = min(decoded.picture.shape[:2]) < manifest.preprocessing.side
    return ImageReading(ImageResult(header, "done", findings=findings(manifest, verdict.scores, small)), details)
