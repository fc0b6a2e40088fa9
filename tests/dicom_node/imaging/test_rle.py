"""RLE gives what pydicom's own decoder gives, on which stored results rest, even for a damaged frame."""

import numpy as np
import pytest
from pydicom import uid
from pydicom.pixels import get_encoder, pixel_array

from dicom_node.imaging.codecs import rle
from dicom_node.imaging.codecs.decoders import plugin_for
from tests.support.films import compressed, film

KINDS = {
    "8 bits": ((9, 11), np.uint8, "MONOCHROME2"),
    "16 bits": ((9, 11), np.uint16, "MONOCHROME2"),
    "signed": ((8, 10), np.int16, "MONOCHROME2"),
    "colour": ((9, 11, 3), np.uint8, "YBR_FULL"),
    "deep colour": ((5, 7, 3), np.uint16, "RGB"),
}


def sample(kind, random):
    shape, dtype, colours = KINDS[kind]
    pixels = random.choice([0, 0, 0, 128, 300, -7], shape).astype(dtype)
    dataset = film(pixels, 8 * pixels.itemsize, colours)
    return dataset, get_encoder(uid.RLELossless).encode(dataset, index=0, encoding_plugin="pydicom")


def decoded(dataset, frame, plugin):
    try:
        return pixel_array(compressed(dataset, uid.RLELossless, frame), index=0, decoding_plugin=plugin).tolist()
    except RuntimeError:
        return None


@pytest.mark.parametrize("kind", KINDS)
def test_a_sound_frame_needs_no_slow_decoder(kind, monkeypatch):
    dataset, frame = sample(kind, np.random.default_rng(0))
    expected = pixel_array(dataset).tolist()
    monkeypatch.delattr(rle.rle, "_decode_frame")
    assert decoded(dataset, frame, plugin_for(uid.RLELossless)) == expected


@pytest.mark.filterwarnings("ignore:The decoded RLE segment")
@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_frame_is_read_or_refused_as_pydicom_does(kind):
    random, refused = np.random.default_rng(0), set()
    for _ in range(60):
        dataset, frame = sample(kind, random)
        damaged = bytearray(frame[: len(frame) - random.choice([0, 0, 1, 2, 9])] + random.bytes(random.choice([0, 3])))
        damaged[random.integers(len(damaged))] = random.choice([0, 1, 127, 128, 129, 255])
        expected = decoded(dataset, damaged, "pydicom")
        assert decoded(dataset, damaged, plugin_for(uid.RLELossless)) == expected
        refused.add(expected is None)
    assert refused == {True, False}
