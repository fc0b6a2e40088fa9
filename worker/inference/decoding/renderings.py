"""The pictures that an image may stand for. Importing this loads no torch."""

from collections.abc import Iterator
from pathlib import Path

from dicom_node.errors import UnsupportedError
from dicom_node.imaging.films.restoring import restore
from dicom_node.imaging.pixels import Decoded, decode
from models.bundle.manifest import Preprocessing


def renderings(path: Path, how: Preprocessing) -> Iterator[Decoded]:
    """Yield the image as the model reads it, and then any alternatives to try if the model declines that."""
    with path.open("rb") as stream:
        if how.restores:
            yield from restore(stream)
            return
        try:
            decoded = decode(stream, how.colour)
        except UnsupportedError:
            if not how.grey_too:
                raise
            stream.seek(0)
            decoded = decode(stream)
    yield decoded
