"""Loading the images of a data set. A DICOM file goes through the same decoder as in the daemon."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources.abc import Traversable
from io import BytesIO

from dicom_node.dataset.files import is_dicom, parse_header
from dicom_node.dataset.header import Header
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.films.restoring import picture_of
from models.bundle.manifest import Preprocessing
from models.data.images import load_image
from models.errors import ModelError
from models.inference.pictures.preprocessing import Picture


def load_picture(file: Traversable, colour: bool, restored: bool = False) -> Picture:
    """The picture in a DICOM file or an ordinary image. `restored` is for a model that puts radiographs upright."""
    with _opened(file) as stream:
        return picture_of(stream, restored, colour) if is_dicom(stream) else load_image(file, colour)


def load_for(file: Traversable, how: Preprocessing) -> Picture:
    """The picture in a file, as a model with this preprocessing reads it."""
    try:
        return load_picture(file, how.colour, how.restores)
    except ModelError:
        if not how.grey_too:
            raise
    return load_picture(file, colour=False)


def patient_of(file: Traversable) -> str | None:
    """Which patient a DICOM file is of, so that no patient is in two splits. The ID alone matches a table's `group`."""
    with _opened(file) as stream:
        patient = Header(parse_header(stream)).patient if is_dicom(stream) else ()
    if not any(patient):
        return None
    return patient[0] or "|".join(patient)


@contextmanager
def _opened(file: Traversable) -> Iterator[BytesIO]:
    try:
        yield BytesIO(file.read_bytes())
    except (UnreadableError, UnsupportedError) as error:
        raise ModelError(f"cannot read the image {file}: {error}") from error
