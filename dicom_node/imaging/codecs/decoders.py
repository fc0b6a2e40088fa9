"""imagecodecs as a decoding plugin for pydicom: one decoder for JPEG, JPEG-LS, JPEG 2000 and RLE, with no GPL code.

A plugin must have `DECODER_DEPENDENCIES`, `is_available` and a decoding function.
"""

import os
from contextlib import suppress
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
from dicom_node.imaging.codecs.colours import to_rgb
from dicom_node.imaging.codecs.rle import decode_rle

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
    uid.RLELossless,
)
_FILLER = bytes(range(0xAA, 0xFF)) + bytes(range(0x55, 0xAA))
"""Bytes for a JPEG decoder to read if its stream ends early. The first bit is 1, as libjpeg makes up zeros."""
_YCBCR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
_GAMUT_SLACK, _MAX_OUT_OF_GAMUT = 24, 0.05
_PIXELS_FOR_A_THREAD, _MOST_THREADS = 2**18, 8
"""JPEG 2000 is so slow that a large image is shared out among threads. A tile of a slide gets one."""

DECODER_DEPENDENCIES = dict.fromkeys(_SYNTAXES, (_PLUGIN,))


def is_available(syntax: str) -> bool:
    """Whether this plugin decodes the transfer syntax."""
    return syntax in _SYNTAXES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame, and return its samples. pydicom then corrects their sign, and any colour space but RGB."""
    if runner.transfer_syntax == uid.RLELossless:
        return decode_rle(frame, runner)
    jpeg_2000 = runner.transfer_syntax in uid.JPEG2000TransferSyntaxes
    mended = codestreams.mended_jpeg_2000(frame) if jpeg_2000 else codestreams.mended_jpeg(frame)
    if not frame.startswith(mended):
        runner._get_frame_info(mended)  # pydicom cannot read a stream's colours and precision past fill bytes.
    if _stated_size(mended, runner.transfer_syntax) != (runner.rows, runner.columns, runner.samples_per_pixel):
        raise ValueError(WRONG_SIZE)
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        if END_OF_IMAGE in frame:
            samples = _decode_jpeg_ls(mended)
        else:
            samples = _decode_unended_jpeg_ls(mended, zeros=len(frame) - len(frame.rstrip(b"\0")))
    elif jpeg_2000:
        threads = min(runner.rows * runner.columns // _PIXELS_FOR_A_THREAD, os.cpu_count() or 1, _MOST_THREADS)
        samples = imagecodecs.jpeg2k_decode(mended, numthreads=max(threads, 1))
        if runner.samples_per_pixel == 3 and runner.photometric_interpretation.startswith("YBR"):
            runner.set_option("photometric_interpretation", _jpeg_2000_colours(mended, samples, runner))
    else:
        samples = _decode_jpeg(mended, colour=runner.samples_per_pixel == 3)
        if samples.dtype == np.uint8 and _is_converted_next(runner):
            samples = to_rgb(samples)
            runner.set_option("photometric_interpretation", "RGB")
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    return bytes(samples.astype(runner.pixel_dtype, copy=False).tobytes())


def _is_converted_next(runner: DecodeRunner) -> bool:
    """Whether all that pydicom would still do is to convert this one frame from YCbCr to RGB."""
    is_ycbcr = runner.samples_per_pixel == 3 and runner.photometric_interpretation in ("YBR_FULL", "YBR_FULL_422")
    in_bytes = runner.pixel_dtype == np.uint8 and runner.bits_stored == 8
    return is_ycbcr and in_bytes and runner.number_of_frames == 1 and bool(runner.get_option("as_rgb"))


def _stated_size(frame: bytes, syntax: uid.UID) -> tuple[int, ...]:
    """Return the rows, columns and samples in the stream's header. A decoder would allocate that much unchecked."""
    if syntax not in uid.JPEG2000TransferSyntaxes:
        found = _get_jpg_parameters(frame)
        return tuple(found.get(name, 0) for name in ("height", "width", "components"))
    return codestreams.jpeg_2000_size(frame)


def _jpeg_2000_colours(frame: bytes, samples: NDArray[np.integer], runner: DecodeRunner) -> str:
    """Return the colour space of the decoded samples, for an object whose header says some kind of YCbCr.

    YBR_ICT and YBR_RCT mean that the stream has a colour transform (PS3.5 8.2.4). If it has none, scanners have stored
    YCbCr, and some converters have stored RGB.
    """
    if codestreams.has_component_transform(frame):
        return "RGB"
    if runner.photometric_interpretation not in ("YBR_ICT", "YBR_RCT"):
        return runner.photometric_interpretation
    return "YBR_FULL" if samples.dtype == np.uint8 and _could_be_ycbcr(samples) else "RGB"


def _could_be_ycbcr(samples: NDArray[np.integer]) -> bool:
    """Whether the samples give real colours when they are read as YCbCr. Much of an RGB picture does not.

    Black and white are left out, because they may be padding in either colour space.
    """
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


def _decode_unended_jpeg_ls(mended: bytes, zeros: int) -> NDArray[np.integer]:
    """Decode a JPEG-LS stream that came with no end marker, and with this many zeros at its end.

    A whole stream often ends in a zero or two, which hold the low bits of its last sample. So as few are put back as
    the decoder needs. If such a zero is padding after all, nothing can show it, and only the last sample is wrong.
    """
    data = mended.removesuffix(END_OF_IMAGE)
    for count in range(min(zeros, 2) + 1):
        with suppress(ValueError):
            return _decode_whole_jpeg_ls(data + bytes(count))
    raise ValueError(CUT_SHORT)


def _decode_whole_jpeg_ls(data: bytes) -> NDArray[np.integer]:
    """Decode JPEG-LS data that must lack no bit. CharLS takes a few missing bits to be 0, so a 1 there shows them."""
    samples = _decode_jpeg_ls(data + END_OF_IMAGE)
    with suppress(imagecodecs.JpeglsError):  # It refuses a bit that it does not need.
        if not np.array_equal(samples, imagecodecs.jpegls_decode(data + b"\x80" + END_OF_IMAGE)):
            raise ValueError(CUT_SHORT)
    return samples


def _decode_jpeg(frame: bytes, colour: bool) -> NDArray[np.integer]:
    """Decode a JPEG stream, and raise `ValueError` if it is cut short.

    libjpeg silently makes up what a stream lacks. So the stream is decoded again with more bytes before its end marker.
    Those change the picture only if something was lacking.
    """
    unconverted = "RGB" if colour else None
    # If the stream ends with a restart interval, the decoder reads on only after the marker that it expects.
    more = _FILLER + codestreams.next_restart_marker(frame) + _FILLER
    longer = frame.removesuffix(END_OF_IMAGE).rstrip(b"\xff") + more + END_OF_IMAGE
    samples, again = (
        imagecodecs.jpeg_decode(stream, colorspace=unconverted, outcolorspace=unconverted) for stream in (frame, longer)
    )
    if not np.array_equal(samples, again):
        raise ValueError(CUT_SHORT)
    return samples


@cache
def plugin_for(syntax: uid.UID) -> str:
    """Return the name of the plugin that pydicom must use, or an empty string if the syntax needs none of ours.

    Naming one keeps the pixels from depending on which other decoders are installed.
    """
    if syntax not in _SYNTAXES:
        return ""
    get_decoder(syntax).add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
    return _PLUGIN
