import subprocess
import zlib
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import convert_color_space

from dicom_node.dataset import files
from dicom_node.errors import UnreadableError, UnsupportedError
from dicom_node.imaging.pixels import decode
from tests.support.films import SAMPLES, chest, compressed, corrupt, encoded, film, saved
from tests.support.needs import program

PIXELS = chest()[::4, ::4].copy()
EXPECTED = (PIXELS - PIXELS.min()) / np.ptp(PIXELS)
CODECS = {
    uid.JPEGLosslessSV1: lambda: imagecodecs.jpeg8_encode(PIXELS, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: lambda: imagecodecs.jpegls_encode(PIXELS),
    uid.JPEG2000Lossless: lambda: imagecodecs.jpeg2k_encode(PIXELS, codecformat="j2k", bitspersample=12),
    uid.HTJ2KLossless: lambda: imagecodecs.htj2k_encode(PIXELS, reversible=True),
}


def decoded(dataset):
    return decode(BytesIO(encoded(dataset)))


def voi_table(entries, first=0, as_bytes=False):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, 16])
    item.add_new("LUTData", *(("OW", entries.astype("<u2").tobytes()) if as_bytes else ("US", entries.tolist())))
    return [item]


SAME_PICTURE = {
    "plain": lambda: film(PIXELS),
    "MONOCHROME1": lambda: film(4095 - PIXELS, photometric="MONOCHROME1"),
    "MONOCHROME1, INVERSE": lambda: film(4095 - PIXELS, photometric="MONOCHROME1", PresentationLUTShape="INVERSE"),
    "INVERSE": lambda: film(4095 - PIXELS, PresentationLUTShape="INVERSE"),
    "negative slope": lambda: film(4095 - PIXELS, RescaleSlope=-1, RescaleIntercept=4095),
    "signed": lambda: film(PIXELS.astype(np.int16) - 2048),
    "8 bits": lambda: film((PIXELS >> 4).astype(np.uint8), bits=8),
    "16 bits": lambda: film(PIXELS << 4, bits=16),
    "window": lambda: film(PIXELS, WindowCenter=2048, WindowWidth=4096),
    "narrow window first": lambda: film(PIXELS, WindowCenter=[900, 2048], WindowWidth=[300, 4096]),
    "window of no width": lambda: film(PIXELS, WindowCenter=0, WindowWidth=0),
    "VOI table": lambda: film(4095 - PIXELS + 7, bits=13, VOILUTSequence=voi_table(np.arange(4095, -1, -1), 7)),
    "VOI table as OW": lambda: film(PIXELS, VOILUTSequence=voi_table(np.arange(4096) * 16, as_bytes=True)),
    "junk in the high bits": lambda: film(PIXELS, PixelData=(PIXELS | 0xA000).tobytes()),
    "grey as RGB": lambda: film(np.dstack([(EXPECTED * 255).round().astype(np.uint8)] * 3), 8, "RGB"),
}


@pytest.mark.parametrize("form", SAME_PICTURE)
def test_one_picture_in_every_grey_scale_form(form):
    np.testing.assert_allclose(decoded(SAME_PICTURE[form]()).picture, EXPECTED, atol=0.006)


def test_the_window_is_applied_and_named():
    result = decoded(film(PIXELS, WindowCenter=2000, WindowWidth=1000))
    assert result.window == "window 2000/1000"
    np.testing.assert_allclose(result.picture, (PIXELS.clip(1500, 2499) - 1500) / 999, atol=1e-6)


def test_padding_is_black_and_does_not_stretch_the_range():
    padded = film(np.pad(PIXELS, 3, constant_values=65535), bits=16)
    padded.add_new("PixelPaddingValue", "US", 65535)
    np.testing.assert_allclose(decoded(padded).picture, np.pad(EXPECTED, 3), atol=1e-6)


@pytest.mark.parametrize("syntax", CODECS, ids=lambda syntax: syntax.keyword)
def test_lossless_syntaxes_are_exact_and_a_cut_stream_is_refused(syntax):
    frame = CODECS[syntax]()
    assert np.array_equal(decoded(compressed(film(PIXELS), syntax, frame)).picture, decoded(film(PIXELS)).picture)
    with pytest.raises(UnreadableError, match="cut short"):
        decoded(compressed(film(PIXELS), syntax, frame[: len(frame) // 2]))


@pytest.mark.parametrize(
    ("tool", "option", "tolerance"),
    [
        ("dcmconv", "+ti", 0),
        ("dcmconv", "+tb", 0),
        ("dcmconv", "+td", 0),
        ("dcmconv", "-F", 0),
        ("dcmcrle", "+un", 0),
        ("dcmcjpeg", "+e1", 0),
        ("dcmcjpeg", "+el", 0),
        ("dcmcjpls", "+el", 0),
        ("dcmcjpeg", "+ee", 0.01),
        ("dcmcjpeg", "+eb", 0.02),
    ],
)
def test_what_dcmtk_encodes(tmp_path, tool, option, tolerance):
    subprocess.run([program(tool, "dcmtk"), option, saved(film(PIXELS), tmp_path), tmp_path / "out"], check=True)
    with (tmp_path / "out").open("rb") as stream:
        assert np.abs(decode(stream).picture - decoded(film(PIXELS)).picture).mean() <= tolerance


@pytest.mark.parametrize("pair", ["693_J2KR 693_UNCR", "MR2_J2KR MR2_UNCR"])
def test_real_jpeg_2000_equals_its_uncompressed_twin(pair):
    first, second = (decode(BytesIO((SAMPLES / f"{name}.dcm").read_bytes())).picture for name in pair.split())
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (corrupt, UnreadableError, "less than expected"),
        (lambda: film(PixelData=b""), UnreadableError, "missing"),
        (lambda: film(Rows=60000, Columns=60000), UnreadableError, "limit"),
        (lambda: film(PIXELS, Rows=PIXELS.shape[0] - 30), UnreadableError, "longer"),
        (lambda: film(PIXELS, Columns=PIXELS.shape[1] - 1), UnreadableError, "longer"),
        (lambda: compressed(film(), uid.JPEGLSLossless, CODECS[uid.JPEGLSLossless]()), UnreadableError, "size"),
        (lambda: film(np.stack([PIXELS] * 2)), UnsupportedError, "2 frames"),
        (lambda: dcmread(SAMPLES / "SC_rgb.dcm"), UnsupportedError, "colour"),
        (lambda: compressed(film(), uid.MPEG4HP41, b"video!"), UnsupportedError, "video"),
    ],
)
def test_what_is_never_decoded(make, error, message):
    with pytest.raises(error, match=message):
        decoded(make())


def test_a_jpeg_that_was_cut_and_closed_again_is_refused():
    frame = imagecodecs.jpeg8_encode(PIXELS, level=95, bitspersample=12)
    assert decoded(compressed(film(PIXELS), uid.JPEGExtended12Bit, frame)).picture.shape == PIXELS.shape
    for whole, syntax in ((frame, uid.JPEGExtended12Bit), (CODECS[uid.JPEGLosslessSV1](), uid.JPEGLosslessSV1)):
        with pytest.raises(UnreadableError, match="cut short"):
            decoded(compressed(film(PIXELS), syntax, whole[: len(whole) * 9 // 10] + b"\xff\xd9"))


def test_a_deflated_object_is_inflated_only_up_to_the_limit(monkeypatch):
    dataset = film(np.zeros((2000, 2000), np.uint16))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    monkeypatch.setattr(files, "MAX_IMAGE_BYTES", 100_000)
    monkeypatch.delattr(zlib, "decompress")
    assert files.parse_header(BytesIO(encoded(dataset))).Rows == 2000
    with pytest.raises(UnreadableError):
        decoded(dataset)


WHOLE = encoded(film(PIXELS))


@given(st.integers(0, len(WHOLE) - 3))
def test_a_file_cut_anywhere_is_never_a_picture(length):
    with pytest.raises(UnreadableError):
        decode(BytesIO(WHOLE[:length]))


COLOURS = np.dstack([EXPECTED, EXPECTED[::-1], 1 - EXPECTED])[:120, :112].repeat(4, 0).repeat(4, 1)
RGB = (COLOURS * 255).round().astype(np.uint8)


def palette():
    table = np.stack([np.arange(256), np.arange(256) // 2, 255 - np.arange(256)]).astype("<u2") * 257
    dataset = film(RGB[..., 0].copy(), 8, "PALETTE COLOR")
    for name, entries in zip(("Red", "Green", "Blue"), table, strict=True):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", entries.tobytes())
    return dataset, table.T[RGB[..., 0]] / 65535


def ybr_422():
    ybr = convert_color_space(RGB, "RGB", "YBR_FULL")
    pairs = np.dstack([ybr[:, ::2, 0], ybr[:, 1::2, 0], ybr[:, ::2, 1], ybr[:, ::2, 2]])
    return film(RGB, 8, "RGB", PhotometricInterpretation="YBR_FULL_422", PixelData=pairs.tobytes())


def colour_jpeg(says, **options):
    stream = imagecodecs.jpeg8_encode(RGB, level=100, subsampling="444", **options)
    return compressed(film(RGB, 8, "RGB", PhotometricInterpretation=says), uid.JPEGBaseline8Bit, stream)


SAME_COLOURS = {
    "RGB": lambda: film(RGB, 8, "RGB"),
    "planar": lambda: film(RGB, 8, "RGB", PlanarConfiguration=1, PixelData=np.moveaxis(RGB, 2, 0).tobytes()),
    "YBR_FULL": lambda: film(convert_color_space(RGB, "RGB", "YBR_FULL"), 8, "YBR_FULL"),
    "YBR_FULL_422": ybr_422,
    "JPEG": lambda: colour_jpeg("YBR_FULL_422"),
    "RGB over YCbCr JPEG": lambda: colour_jpeg("RGB"),
    "RGB JPEG": lambda: colour_jpeg("RGB", outcolorspace="RGB"),
    "YBR over RGB JPEG": lambda: colour_jpeg("YBR_FULL", outcolorspace="RGB"),
    "JPEG 2000": lambda: compressed(
        film(RGB, 8, "RGB", PhotometricInterpretation="YBR_RCT"),
        uid.JPEG2000Lossless,
        imagecodecs.jpeg2k_encode(RGB, codecformat="j2k"),
    ),
}


@pytest.mark.parametrize("form", [*SAME_COLOURS, "palette"])
def test_one_picture_in_every_colour_form(form):
    dataset, expected = palette() if form == "palette" else (SAME_COLOURS[form](), COLOURS)
    np.testing.assert_allclose(decode(BytesIO(encoded(dataset)), colour=True).picture, expected, atol=0.02)


def test_every_grey_scale_form_gives_the_same_scores(reader):
    plain, *others = (reader.read(decoded(make()).picture).scores for make in SAME_PICTURE.values())
    np.testing.assert_allclose(others, [plain] * len(others), atol=0.02)
