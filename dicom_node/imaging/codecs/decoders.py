"""imagecodecs as a pydicom plugin: one decoder for the JPEG families, with no GPL code.

pydicom looks for the three public names here.
"""

from functools import cache

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner
from pydicom.pixels.utils import _get_jpg_parameters

from dicom_node.errors import CUT_SHORT, WRONG_SIZE
from dicom_node.imaging.codecs import codestreams
from dicom_node.imaging.codecs.codestreams import END_OF_IMAGE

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
_FILLER = bytes(range(0x55, 0xFF))
_MORE_DATA = _FILLER + b"".join(bytes([0xFF, restart]) + _FILLER for restart in range(0xD0, 0xD8))
"""What a JPEG decoder would go on to read, even one that expects a restart marker."""
_YCBCR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
_GAMUT_SLACK, _MAX_OUT_OF_GAMUT = 24, 0.05

DECODER_DEPENDENCIES = dict.fromkeys(_SYNTAXES, (_PLUGIN,))


def is_available(syntax: str) -> bool:
    return syntax in _SYNTAXES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """The samples as stored. pydicom then mends their sign and colour space."""
    jpeg_2000 = runner.transfer_syntax in uid.JPEG2000TransferSyntaxes
    mended = codestreams.mended_jpeg_2000(frame) if jpeg_2000 else codestreams.mended_jpeg(frame)
    if not frame.startswith(mended):
        runner._get_frame_info(mended)  # pydicom cannot read a stream's colours and precision past fill bytes.
    frame = mended
    if _stated_size(frame, runner.transfer_syntax) != (runner.rows, runner.columns, runner.samples_per_pixel):
        raise ValueError(WRONG_SIZE)
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        samples = _decode_jpeg_ls(frame)
    elif jpeg_2000:
        samples = imagecodecs.jpeg2k_decode(frame)
        if runner.samples_per_pixel == 3 and runner.photometric_interpretation.startswith("YBR"):
            runner.set_option("photometric_interpretation", _jpeg_2000_colours(frame, samples, runner))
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
    return codestreams.jpeg_2000_size(frame)


def _jpeg_2000_colours(frame: bytes, samples: NDArray[np.integer], runner: DecodeRunner) -> str:
    """What the decoded samples are, where the header says YCbCr of some kind.

    YBR_ICT and YBR_RCT promise a transform in the stream. Without one, scanners store YCbCr, and some converters RGB.
    """
    if codestreams.has_component_transform(frame):
        return "RGB"
    if runner.photometric_interpretation not in ("YBR_ICT", "YBR_RCT"):
        return runner.photometric_interpretation
    return "YBR_FULL" if samples.dtype == np.uint8 and _could_be_ycbcr(samples) else "RGB"


def _could_be_ycbcr(samples: NDArray[np.integer]) -> bool:
    """Taken for YCbCr, much of an RGB picture would be no colour at all. Black and white may be padding in either."""
    pixels = samples[::4, ::4].reshape(-1, 3)
    pixels = pixels[(pixels.max(axis=1) > 0) & (pixels.min(axis=1) < 255)]
    rgb = (pixels - np.array([0, 128, 128])) @ _YCBCR_TO_RGB.T
    outside = ((rgb < -_GAMUT_SLACK) | (rgb > 255 + _GAMUT_SLACK)).any(axis=1)
    return bool(outside.size and outside.mean() <= _MAX_OUT_OF_GAMUT)


def _decode_jpeg_ls(frame: bytes) -> NDArray[np.integer]:
    try:
        return imagecodecs.jpegls_decode(frame)
    except imagecodecs.JpeglsError as error:
        raise ValueError(f"{CUT_SHORT} or damaged") from error


def _decode_jpeg(frame: bytes, colour: bool) -> NDArray[np.integer]:
    """libjpeg silently makes up what a stream lacks. Only then do more bytes before its end change the picture."""
    unconverted = "RGB" if colour else None
    longer = frame.removesuffix(END_OF_IMAGE).rstrip(b"\xff") + _MORE_DATA + END_OF_IMAGE
    samples, again = (
        imagecodecs.jpeg_decode(stream, colorspace=unconverted, outcolorspace=unconverted) for stream in (frame, longer)
    )
    if not np.array_equal(samples, again):
        raise ValueError(CUT_SHORT)
    return samples


@cache
def plugin_for(syntax: uid.UID) -> str:
    """The name to give pydicom, so that the pixels do not depend on which other decoders are installed."""
    if syntax not in _SYNTAXES:
        return "pydicom" if syntax == uid.RLELossless else ""
    get_decoder(syntax).add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
    return _PLUGIN
