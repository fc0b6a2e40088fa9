"""Files for training and evaluation. DICOM goes through the same decoder as in serving."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources.abc import Traversable
from io import BytesIO

from dicom_node.dataset.files import is_dicom, parse_header
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.films.restoring import picture_of
from models.data.images import load_image
from models.errors import ModelError
from models.inference.pictures.preprocessing import Picture


def load_picture(file: Traversable, colour: bool, restored: bool = False) -> Picture:
    """`restored` is for a model whose preprocessing puts radiographs upright."""
    with _opened(file) as stream:
        return picture_of(stream, restored, colour) if is_dicom(stream) else load_image(file, colour)


def patient_of(file: Traversable) -> str | None:
    """An ID alone is what a table's `group` would hold for the same patient."""
    with _opened(file) as stream:
        patient = Header(parse_header(stream)).patient if is_dicom(stream) else ()
    return patient[0] or "|".join(patient) if any(patient) else None


@contextmanager
def _opened(file: Traversable) -> Iterator[BytesIO]:
    try:
        yield BytesIO(file.read_bytes())
    except (UnreadableError, UnsupportedError) as error:
        raise ModelError(f"cannot read the image {file}: {error}") from error
