"""The table of colours gives what pydicom's conversion gives, on which stored results rest."""

from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.pixels import convert_color_space

from dicom_node.imaging.codecs.colours import to_rgb
from dicom_node.imaging.pixels import decode
from tests.support.films import compressed, encoded, film


@pytest.mark.parametrize("shape", [(1, 2), (7, 13), (224, 224), (700, 1001)])
def test_any_colour_is_converted_as_pydicom_does(shape):
    ycbcr = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert np.array_equal(to_rgb(ycbcr), convert_color_space(ycbcr, "YBR_FULL", "RGB"))


def test_a_jpeg_gives_pydicoms_colours_and_not_libjpegs():
    picture = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    stream = imagecodecs.jpeg8_encode(picture, level=100, subsampling="444")
    ycbcr = imagecodecs.jpeg8_decode(stream, colorspace="YCbCr", outcolorspace="YCbCr")
    expected = convert_color_space(ycbcr, "YBR_FULL", "RGB")
    assert not np.array_equal(expected, imagecodecs.jpeg8_decode(stream))

    dataset = compressed(film(picture, 8, "YBR_FULL"), uid.JPEGBaseline8Bit, stream)
    assert np.array_equal(np.round(decode(BytesIO(encoded(dataset)), colour=True).picture * 255), expected)
