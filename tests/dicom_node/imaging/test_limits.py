"""Files that claim more than they hold, each refused in a process that has too little memory to believe them."""

import os
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
from pydicom import uid

from dicom_node.dataset.encoding import file_start
from tests.support.films import compressed, encoded, film
from tests.support.recordings import recording

_TRY_EACH = """
import resource, sys
from pathlib import Path
from dicom_node.errors import UnreadableError
from dicom_node.dataset.header import Header
from dicom_node.imaging.pixels import decode
from dicom_node.imaging.recordings import Recording, is_recording

resource.setrlimit(resource.RLIMIT_AS, (1400 << 20, 1400 << 20))
for path in map(Path, sys.argv[1:]):
    try:
        list(Recording(path)) if is_recording(Header.read(path)) else decode(path.open("rb"))
    except UnreadableError as error:
        print(error)
"""
SMALL = np.zeros((64, 64), np.uint16)


def enlarged(syntax, stream, size):
    """The stream's own header says 60,000 x 60,000, and that of the data set 64 x 64."""
    return encoded(
        compressed(film(SMALL), syntax, stream.replace(struct.pack(size, 64, 64), struct.pack(size, 60_000, 60_000)))
    )


def deflated():
    plain, packer = encoded(film(SMALL, PixelData=None)), zlib.compressobj(1, wbits=-15)
    head = plain[plain.index(b"\x08\x00\x16\x00UI") : plain.index(b"\xe0\x7f\x10\x00")]
    start = packer.compress(head + b"\xe0\x7f\x10\x00OW\0\0" + struct.pack("<I", 2**31)) + packer.flush(
        zlib.Z_FULL_FLUSH
    )
    zeros = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return file_start("1.2", "1.2", uid.DeflatedExplicitVRLittleEndian) + start + zeros * 2048 + packer.flush()


def test_each_claim_is_refused_before_memory_is_taken(tmp_path):
    whole, start = encoded(film(SMALL)), file_start("1.2", "1.2", uid.ExplicitVRLittleEndian)
    items = b"\x08\x00\x40\x11SQ\0\0\xff\xff\xff\xff" + b"\xfe\xff\x00\xe0\0\0\0\0" * 3_000_000
    claims = [
        (encoded(film(SMALL, Rows=60_000, Columns=60_000)), "limit of 64,000,000 pixels"),
        (encoded(recording([np.zeros((8, 8, 3), np.uint8)] * 2, NumberOfFrames=2**31 - 1)), "limit of 200,000 frames"),
        (whole.replace(b"OW\0\0" + struct.pack("<I", SMALL.nbytes), b"OW\0\0\xf0\xff\xff\xff"), "claims more than"),
        (deflated(), "claims more than 512 MiB"),
        (start + items, "too many elements"),
        (
            enlarged(uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(SMALL, lossless=True, bitspersample=12), ">HH"),
            "size",
        ),
        (enlarged(uid.JPEGLSLossless, imagecodecs.jpegls_encode(SMALL), ">HH"), "size"),
        (enlarged(uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(SMALL, codecformat="j2k"), ">II"), "size"),
    ]
    paths = [tmp_path / str(number) for number in range(len(claims))]
    for path, (content, _) in zip(paths, claims, strict=True):
        path.write_bytes(content)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run([sys.executable, "-c", _TRY_EACH, *paths], capture_output=True, text=True, env=environment)
    assert run.returncode == 0, run.stderr
    for said, (_, cause) in zip(run.stdout.splitlines(), claims, strict=True):
        assert cause in said
