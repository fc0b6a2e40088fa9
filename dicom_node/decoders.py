"""imagecodecs as a pydicom plugin: one decoder for the JPEG families, with no GPL code.

pydicom looks for the three public names here.
"""

import struct
from functools import cache

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner
from pydicom.pixels.utils import _get_jpg_parameters

_PLUGIN = "imagecodecs"
_SYNTAXES = (
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    *uid.JPEGLSTransferSyntaxes,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)
_END_OF_IMAGE = b"\xff\xd9"
_START_OF_JPEG_2000 = b"\xff\x4f\xff\x51"
_CUT_SHORT = "the compressed stream is cut short"

DECODER_DEPENDENCIES = dict.fromkeys(_SYNTAXES, (_PLUGIN,))


def is_available(syntax: str) -> bool:
    return syntax in _SYNTAXES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """The samples as stored. pydicom then mends their sign and colour space."""
    if _END_OF_IMAGE not in frame.rstrip(b"\0")[-8:]:
        raise ValueError(_CUT_SHORT)
    if _stated_size(frame, runner.transfer_syntax) != (runner.rows, runner.columns, runner.samples_per_pixel):
        raise ValueError("the compressed image is not of the size that the header states")
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        samples = imagecodecs.jpegls_decode(frame)
    elif runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        samples = imagecodecs.jpeg2k_decode(frame)
    else:
        samples = _decode_jpeg(frame, colour=runner.samples_per_pixel == 3)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    return bytes(samples.astype(runner.pixel_dtype).tobytes())


def _stated_size(frame: bytes, syntax: uid.UID) -> tuple[int, ...]:
    """Rows, columns and samples by the stream's own header, for which a decoder would take memory unasked."""
    if syntax not in uid.JPEG2000TransferSyntaxes:
        found = _get_jpg_parameters(frame)
        return tuple(found.get(name, 0) for name in ("height", "width", "components"))
    right, bottom, left, top, samples = struct.unpack_from(">8x4I16xH", frame, frame.index(_START_OF_JPEG_2000))
    return bottom - top, right - left, samples


def _decode_jpeg(frame: bytes, colour: bool) -> NDArray[np.integer]:
    """libjpeg silently makes up what a stream lacks. Only then do more bytes before its end change the picture."""
    unconverted = "RGB" if colour else None
    longer = frame[: frame.rindex(_END_OF_IMAGE)].rstrip(b"\xff") + bytes(range(1, 255)) + _END_OF_IMAGE
    samples, again = (
        imagecodecs.jpeg_decode(stream, colorspace=unconverted, outcolorspace=unconverted) for stream in (frame, longer)
    )
    if not np.array_equal(samples, again):
        raise ValueError(_CUT_SHORT)
    return samples


@cache
def plugin_for(syntax: uid.UID) -> str:
    """The name to give pydicom, so that the pixels do not depend on which other decoders are installed."""
    if syntax not in _SYNTAXES:
        return "pydicom" if syntax == uid.RLELossless else ""
    get_decoder(syntax).add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
    return _PLUGIN
