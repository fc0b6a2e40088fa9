"""Comparing two files that have the same SOP Instance UID, without decoding their pixels."""

from pathlib import Path

from pydicom import Dataset
from pydicom.valuerep import STR_VR

from dicom_node.dataset.files import parse_header, parse_image
from dicom_node.errors import UnreadableError

_SET_BY_RECODING = {"PhotometricInterpretation", "DerivationDescription", "LossyImageCompression"}


def pixels_differ(first: Path, second: Path) -> bool:
    """Whether two files certainly have different pixels.

    It is False if that cannot be told: when the transfer syntaxes differ, or a file is gone or unreadable.
    """
    try:
        with first.open("rb") as one, second.open("rb") as other:
            size, encoding, pixels = _stored_pixels(parse_image(one))
            other_size, other_encoding, other_pixels = _stored_pixels(parse_image(other))
    except (FileNotFoundError, UnreadableError):
        return False
    return size != other_size or (encoding == other_encoding and pixels != other_pixels)


def headers_agree(first: Path, second: Path) -> bool:
    """Whether all public text elements are equal, as they are after only a change of transfer syntax."""
    try:
        return _public_text(first) == _public_text(second)
    except Exception:  # A file that is gone, or a broken element: pydicom's errors are of many types.
        return False


def _stored_pixels(image: Dataset) -> tuple[object, object, object]:
    """Return an image's size, encoding and pixel bytes. Explicit and implicit VR count as one encoding."""
    syntax = image.file_meta.TransferSyntaxUID
    try:
        native = not syntax.is_encapsulated and syntax.is_little_endian
        return (image.Rows, image.Columns), "native" if native else syntax, image.PixelData
    except Exception as error:
        raise UnreadableError("the object has no usable pixels") from error


def _public_text(path: Path) -> list[tuple[int, str]]:
    with path.open("rb") as stream:
        header = parse_header(stream)
    header.remove_private_tags()
    return [
        (element.tag, str(element.value))
        for element in header.iterall()
        if element.VR in STR_VR and element.keyword not in _SET_BY_RECODING
    ]
