"""Decoding a single-frame DICOM image to a picture."""

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.pixels.utils import get_expected_length

from dicom_node.dataset.files import parse_image
from dicom_node.errors import PIXELS_MISSING, UnreadableError, UnsupportedError, decoding
from dicom_node.imaging.codecs.decoders import plugin_for
from dicom_node.imaging.frames import frame_count
from dicom_node.imaging.greyscale import display

MAX_PIXELS = 64_000_000
_MAX_TINT = 0.02
"""The largest mean difference between the channels of a grey film that was saved in colour, as a share of white."""


@dataclass(frozen=True)
class Decoded:
    """A decoded image."""

    picture: NDArray[np.float32]
    """The image as a viewer shows it, from 0 (black) to 1 (white): rows x columns, or rows x columns x RGB."""
    window: str
    """The name of the window or table that was applied, for the audit record."""


def decode(stream: BinaryIO, colour: bool = False) -> Decoded:
    """Decode an image as grey, or with `colour` as RGB.

    Raises `UnreadableError` if it is damaged. Raises `UnsupportedError` if it is a video, has several frames, or is
    colour where grey is wanted or the reverse.
    """
    dataset = parse_image(stream)
    with decoding():
        stored = samples_of(dataset)
        palette = dataset.PhotometricInterpretation == "PALETTE COLOR"
        peak = np.iinfo(stored.dtype).max if palette else 2 ** int(dataset.BitsStored) - 1
        if not colour:
            return _as_grey(stored) if stored.ndim == 3 else Decoded(*display(stored, dataset))
        if stored.ndim != 3 or not np.ptp(stored, axis=2).any():
            raise UnsupportedError("it is a grey image")
        return Decoded(np.divide(stored, peak, dtype=np.float32), "full range")


def samples_of(dataset: Dataset, correct_unused_bits: bool = True) -> NDArray[np.integer]:
    """Return the stored samples of a single-frame image, with any palette applied."""
    _check(dataset)
    stored = pixel_array(
        dataset,
        index=0,
        decoding_plugin=plugin_for(dataset.file_meta.TransferSyntaxUID),
        correct_unused_bits=correct_unused_bits,
    )
    return apply_color_lut(stored, dataset) if dataset.PhotometricInterpretation == "PALETTE COLOR" else stored


def drop_excess_padding(dataset: Dataset) -> None:
    """Remove zeros after the last row of uncompressed pixels. PS3.5 8.1.1 tells a receiver to accept them."""
    if dataset.get("PixelData") and not dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        length = get_expected_length(dataset)
        if len(dataset.PixelData) > length + 1 and not dataset.PixelData[length:].strip(b"\0"):
            dataset.PixelData = dataset.PixelData[: length + length % 2]


def require_grey(rgb: NDArray[np.integer]) -> None:
    """Raise `UnsupportedError` unless the RGB samples show a grey picture."""
    if np.ptp(rgb, axis=2).mean() > _MAX_TINT * max(int(rgb.max()), 1):
        raise UnsupportedError("it is a colour image")


def _check(dataset: Dataset) -> None:
    if dataset.file_meta.TransferSyntaxUID in uid.MPEGTransferSyntaxes:
        raise UnsupportedError("it is a video")
    frames = frame_count(dataset)
    if frames > 1:
        raise UnsupportedError(f"it has {frames} frames, not one")
    if int(dataset.get("BitsAllocated") or 0) > 16:
        raise UnsupportedError("it has more than 16 bits a sample")
    if not dataset.get("PixelData"):
        raise UnreadableError(PIXELS_MISSING)
    if int(dataset.get("Rows") or 0) * int(dataset.get("Columns") or 0) > MAX_PIXELS:
        raise UnreadableError(f"the image has more than the limit of {MAX_PIXELS:,} pixels")
    if not dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        # pydicom takes any surplus for padding, and would give a sheared or cropped picture.
        surplus = len(dataset.PixelData) - get_expected_length(dataset)
        if surplus * 8 >= min(dataset.Rows, dataset.Columns) * dataset.BitsAllocated and surplus > 1:
            raise UnreadableError("the pixel data is longer than the header's rows and columns allow")


def _as_grey(rgb: NDArray[np.integer]) -> Decoded:
    require_grey(rgb)
    peak = max(int(rgb.max()), 1)
    return Decoded(np.asarray(rgb.mean(axis=2, dtype=np.float32) / np.float32(peak)), "full range")
