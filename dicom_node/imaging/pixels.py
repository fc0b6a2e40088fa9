"""Decoding one picture from a DICOM image."""

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.pixels.utils import get_expected_length

from dicom_node.dataset.files import parse_image
from dicom_node.errors import UnreadableError, UnsupportedError, decoding
from dicom_node.imaging.codecs.decoders import plugin_for
from dicom_node.imaging.greyscale import display

MAX_PIXELS = 64_000_000
_MAX_TINT = 0.02
"""A grey film saved in colour may differ this much between its channels, on average."""


@dataclass(frozen=True)
class Decoded:
    picture: NDArray[np.float32]
    """Rows x columns, and x RGB in colour, as a viewer shows them, from 0 (black) to 1 (white)."""
    window: str


def decode(stream: BinaryIO, colour: bool = False) -> Decoded:
    """Raises UnreadableError for damage, and UnsupportedError for video, several frames or the other kind of colour."""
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
    """The one frame's samples, with a palette applied."""
    _check(dataset)
    stored = pixel_array(
        dataset,
        index=0,
        decoding_plugin=plugin_for(dataset.file_meta.TransferSyntaxUID),
        correct_unused_bits=correct_unused_bits,
    )
    return apply_color_lut(stored, dataset) if dataset.PhotometricInterpretation == "PALETTE COLOR" else stored


def drop_excess_padding(dataset: Dataset) -> None:
    """Zeros after the last row are padding, which PS3.5 8.1.1 tells a receiver to accept."""
    if dataset.get("PixelData") and not dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        length = get_expected_length(dataset)
        if len(dataset.PixelData) > length + 1 and not dataset.PixelData[length:].strip(b"\0"):
            dataset.PixelData = dataset.PixelData[: length + length % 2]


def require_grey(rgb: NDArray[np.integer]) -> None:
    if np.ptp(rgb, axis=2).mean() > _MAX_TINT * max(int(rgb.max()), 1):
        raise UnsupportedError("it is a colour image")


def _check(dataset: Dataset) -> None:
    if dataset.file_meta.TransferSyntaxUID in uid.MPEGTransferSyntaxes:
        raise UnsupportedError("it is a video")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise UnsupportedError(f"it has {frames} frames, not one")
    if int(dataset.get("BitsAllocated") or 0) > 16:
        raise UnsupportedError("it has more than 16 bits a sample")
    if not dataset.get("PixelData"):
        raise UnreadableError("the pixel data is missing or cut short")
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
