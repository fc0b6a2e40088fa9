"""A real detector's film in each compressed syntax: decoded and restored, by `read`, and from C-STORE to SR."""

from functools import partial
from io import BytesIO

import imagecodecs
import numpy as np
from pydicom import dcmread, uid
from pydicom.pixels import get_encoder

from benchmarks.speed.features.gaps import command, gaps
from benchmarks.speed.sites import Pacs, daemon
from dicom_node.imaging.films.restoring import picture_of
from tests.support.commands import CHEST_ONLY
from tests.support.films import RG1, compressed, encoded, film, saved
from tests.support.senders import associate

_FLOOR = "the codec, on one thread"
_WHOLE_FLOOR = "the same uncompressed, and the codec"


def _rle(pixels):
    return get_encoder(uid.RLELossless).encode(film(pixels), index=0)


CODECS = {
    "JPEG baseline": (uid.JPEGBaseline8Bit, partial(imagecodecs.jpeg8_encode, level=95), imagecodecs.jpeg8_decode),
    "JPEG 12-bit": (
        uid.JPEGExtended12Bit,
        partial(imagecodecs.jpeg8_encode, level=95, bitspersample=12),
        imagecodecs.jpeg8_decode,
    ),
    "JPEG lossless": (
        uid.JPEGLosslessSV1,
        partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1, bitspersample=12),
        imagecodecs.jpeg8_decode,
    ),
    "JPEG-LS": (uid.JPEGLSLossless, imagecodecs.jpegls_encode, imagecodecs.jpegls_decode),
    "JPEG 2000": (
        uid.JPEG2000Lossless,
        partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True, bitspersample=12),
        imagecodecs.jpeg2k_decode,
    ),
    "HTJ2K": (uid.HTJ2KLossless, partial(imagecodecs.htj2k_encode, reversible=True), imagecodecs.htj2k_decode),
    "RLE": (uid.RLELossless, _rle, partial(imagecodecs.dicomrle_decode, dtype=np.uint16)),
}
"""For each syntax: its UID, its encoder, and its decoder."""


def rg1_pixels(step):
    """Every `step`th pixel of RG1, in 12 bits, with white bones."""
    stored = dcmread(RG1).pixel_array[::step, ::step]
    return np.ascontiguousarray((stored.max() - stored) >> 3)


def coded_films(step):
    """For each syntax, a function that makes a new study of `rg1_pixels`, and one that only decodes them."""
    pixels = rg1_pixels(step)
    for name, (syntax, encode, decode) in CODECS.items():
        samples, bits = ((pixels >> 4).astype(np.uint8), 8) if syntax == uid.JPEGBaseline8Bit else (pixels, 12)
        stream = bytes(encode(samples))
        yield name, partial(_study, samples, bits, syntax, stream), partial(decode, stream)


def _study(samples, bits, syntax, stream):
    return compressed(film(samples, bits), syntax, stream)


def _restore(content):
    picture_of(BytesIO(content), restored=True)


def _send_and_wait(site, pacs, study):
    dataset = study()
    association = associate(site, syntaxes=[dataset.file_meta.TransferSyntaxUID])
    assert association.send_c_store(dataset).Status == 0
    association.release()
    pacs.await_reports(1)


def _call_each(*calls):
    for call in calls:
        call()


def main(folder):
    """Yield the gaps."""
    for name, study, bare in coded_films(4):
        yield from gaps({f"{name}, 0.2 MP, restored": partial(_restore, encoded(study()))}, _FLOOR, bare, 5)
    large = list(coded_films(1))
    plain = partial(film, rg1_pixels(1))
    with daemon(folder, pacs := Pacs(folder), CHEST_ONLY) as site:
        send_uncompressed = partial(_send_and_wait, site, pacs, plain)
        send_uncompressed()
        for name, study, bare in large:
            yield from gaps({f"{name}, 3.6 MP, restored": partial(_restore, encoded(study()))}, _FLOOR, bare)
            way = {f"{name}, 3.6 MP, C-STORE to SR": partial(_send_and_wait, site, pacs, study)}
            yield from gaps(way, _WHOLE_FLOOR, partial(_call_each, send_uncompressed, bare))
    read, read_uncompressed = (
        command("read", *(saved(study(), folder) for study in studies), "--model", "chest")
        for studies in ([study for _, study, _ in large], [plain] * len(large))
    )
    floor = partial(_call_each, read_uncompressed, *(bare for _, _, bare in large))
    yield from gaps({"`read` of one film in each syntax": read}, _WHOLE_FLOOR, floor, 1)
