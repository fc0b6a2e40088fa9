"""The image loader for training and evaluation. DICOM goes through the same decoder as in serving."""

from importlib.resources.abc import Traversable
from io import BytesIO

from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.files import is_dicom
from dicom_node.pixels import decode
from models.datasets import load_image
from models.errors import ModelError
from models.preprocessing import Picture


def load_picture(file: Traversable) -> Picture:
    stream = BytesIO(file.read_bytes())
    if not is_dicom(stream):
        return load_image(file)
    try:
        return decode(stream).picture
    except (UnreadableError, UnsupportedError) as error:
        raise ModelError(f"cannot read the image {file}: {error}") from error
