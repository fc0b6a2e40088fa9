"""A whole stream with a small flaw is read. One that lacks any of its picture is not."""

from contextlib import suppress
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.pixels import convert_color_space

from dicom_node.errors import UnreadableError, decoding
from dicom_node.imaging.pixels import decode, samples_of
from tests.support.data import fields
from tests.support.films import chest, compressed, encoded, film

GREY = (chest()[::6, ::6] >> 4).astype(np.uint8)


def by_pillow(kind, pixels=GREY, **options):
    Image.fromarray(pixels).save(buffer := BytesIO(), kind, **options)
    return buffer.getvalue()


STREAMS = {
    "JPEG": (uid.JPEGBaseline8Bit, by_pillow("JPEG")),
    "JPEG with restarts": (uid.JPEGBaseline8Bit, by_pillow("JPEG", restart_marker_rows=1)),
    "lossless JPEG": (uid.JPEGLosslessSV1, bytes(imagecodecs.jpeg8_encode(GREY, lossless=True, predictor=1))),
    "JPEG-LS": (uid.JPEGLSLossless, bytes(imagecodecs.jpegls_encode(GREY))),
    "JPEG 2000": (uid.JPEG2000Lossless, bytes(imagecodecs.jpeg2k_encode(GREY, codecformat="j2k"))),
    "JPEG 2000 in tiles": (uid.JPEG2000Lossless, by_pillow("JPEG2000", no_jp2=True, tile_size=(48, 48))),
}


def grey(syntax, stream):
    return decode(BytesIO(encoded(compressed(film(GREY, 8), syntax, stream)))).picture


def colour(picture, says, syntax, stream):
    dataset = compressed(film(picture, 8, "RGB", PhotometricInterpretation=says), syntax, stream)
    return decode(BytesIO(encoded(dataset)), colour=True).picture * 255


def with_fill_bytes(stream):
    return stream[:2] + b"\xff\xff\xff" + stream[2:].replace(b"\xff\xda", b"\xff\xff\xda", 1)


@pytest.mark.parametrize("name", STREAMS)
def test_a_whole_stream_with_a_small_flaw_gives_the_same_picture(name):
    syntax, stream = STREAMS[name]
    flawed = [stream[:-2], stream + bytes(64), stream + b"trailing junk of a writer"]
    if "2000" not in name:
        flawed += [with_fill_bytes(stream), with_fill_bytes(stream)[:-2], stream[:-2] + b"\xff\xff\xff\xd9"]
    for one in flawed:
        np.testing.assert_array_equal(grey(syntax, one), grey(syntax, stream))


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("filled_up", [False, True])
def test_a_stream_that_is_cut_anywhere_is_never_a_picture(name, filled_up):
    syntax, stream = STREAMS[name]
    at_markers = [
        length for length in range(2, len(stream) - 8) if stream[length] == 0xFF and stream[length + 1] > 0x8F
    ]
    for length in (*range(2, len(stream) - 8, len(stream) // 40), *at_markers):
        with pytest.raises(UnreadableError):
            grey(syntax, stream[:length].ljust(len(stream) * filled_up, b"\0"))


ENCODERS = {
    uid.JPEGBaseline8Bit: lambda pixels: by_pillow("JPEG", pixels, quality=95),
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k"),
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
}
NOISE = np.random.default_rng(0).integers(90, 130, (30, 32, 32), np.uint8)
"""Pictures whose streams end in many different ways."""


def samples(pixels, syntax, stream):
    with decoding():
        return samples_of(compressed(film(pixels, 8), syntax, stream)).ravel()


def without_end_marker(stream):
    return stream[: stream.rindex(b"\xff\xd9")]


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_a_whole_stream_with_no_end_marker_is_read_however_it_is_padded(syntax):
    for pixels in NOISE:
        stream = bytes(ENCODERS[syntax](pixels))
        for zeros in (0, 1, 8):
            unended = without_end_marker(stream) + bytes(zeros)
            np.testing.assert_array_equal(samples(pixels, syntax, unended), samples(pixels, syntax, stream))


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(("lost", "zeros"), [(1, 0), (1, 1), (2, 0), (2, 2)])
def test_a_stream_that_lacks_its_last_bytes_gives_no_other_pixels(syntax, lost, zeros):
    for pixels in NOISE:
        stream = bytes(ENCODERS[syntax](pixels))
        cut = without_end_marker(stream)[:-lost] + bytes(zeros)
        # With a zero for its last byte, a JPEG-LS stream can be the whole stream of another last sample.
        is_padded = zeros or len(cut) % 2
        compared = slice(-1 if syntax == uid.JPEGLSLossless and is_padded else None)
        whole = samples(pixels, syntax, stream)
        with suppress(UnreadableError):
            np.testing.assert_array_equal(samples(pixels, syntax, cut)[compared], whole[compared])


@pytest.mark.parametrize("intervals", range(2, 11))
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_a_jpeg_that_lacks_its_last_restart_interval_fails(intervals, ending):
    pixels = np.vstack(NOISE)[: 8 * intervals]
    stream = by_pillow("JPEG", pixels, restart_marker_rows=1)
    last_marker = bytes([0xFF, 0xD0 + (intervals - 2) % 8])
    with pytest.raises(UnreadableError, match="cut short"):
        samples(pixels, uid.JPEGBaseline8Bit, stream[: stream.rindex(last_marker)] + ending)


def test_fill_bytes_do_not_hide_a_jpegs_colours():
    picture = fields("normal")[0]
    stream = bytes(imagecodecs.jpeg8_encode(picture, level=100, subsampling="444"))
    np.testing.assert_allclose(colour(picture, "RGB", uid.JPEGBaseline8Bit, with_fill_bytes(stream)), picture, atol=5)


@pytest.mark.parametrize("says", ["YBR_ICT", "YBR_RCT", "YBR_FULL"])
@pytest.mark.parametrize("holds", ["YCbCr", "a transform"])
def test_jpeg_2000_gives_its_colours_whichever_way_it_holds_ycbcr(says, holds):
    for picture in (*fields("normal")[:3], *fields("adenocarcinoma")[:3]):
        samples = convert_color_space(picture, "RGB", "YBR_FULL") if holds == "YCbCr" else picture
        stream = imagecodecs.jpeg2k_encode(samples, codecformat="j2k", mct=holds != "YCbCr")
        np.testing.assert_allclose(colour(picture, says, uid.JPEG2000, stream), picture, atol=2)


def test_rgb_in_jpeg_2000_that_is_wrongly_called_ycbcr_stays_rgb():
    for picture in (*fields("normal")[:5], *fields("adenocarcinoma")[:5]):
        stream = imagecodecs.jpeg2k_encode(picture, codecformat="j2k", mct=False)
        np.testing.assert_allclose(colour(picture, "YBR_RCT", uid.JPEG2000Lossless, stream), picture, atol=0.01)
