"""Which association requests, classes and transfer syntaxes the listener accepts."""

import struct
import urllib.request
from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread, uid
from pynetdicom import AE

from tests.support.films import encoded, film, saved
from tests.support.recordings import jpeg, jpeg_recording
from tests.support.senders import (
    ABORTED,
    ACCEPTED,
    CR,
    RawSender,
    associate,
    command,
    data_set,
    fragment,
    item,
    request,
)
from tests.support.servers import HOST, Orthanc, storescu
from tests.support.slides import level

LENGTH = item(0x51, struct.pack(">I", 16384))
PICTURE = np.full((224, 224, 3), 128, np.uint8)
SLIDE = uid.VLWholeSlideMicroscopyImageStorage
FLAWS = {
    "unknown item": {"extra": item(0x77, b"new")},
    "unknown item in a context": {"in_context": item(0x41, b"new")},
    "unknown user item": {"user": LENGTH + item(0x7F, b"new")},
    "long version name": {"user": LENGTH + item(0x55, b"SEVENTEEN_LETTERS")},
    "no maximum length": {"user": b""},
    "titles padded with NUL": {"called": b"WETREAD".ljust(16, b"\0"), "calling": b"MODALITY\0\0"},
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_request_with_a_harmless_flaw_is_accepted(listen, flaw):
    listener = listen(calling_titles=["MODALITY"])
    with RawSender(listener) as sender:
        assert sender.ask(request(**FLAWS[flaw])) == ACCEPTED
        assert sender.status(command() + fragment(data_set(film()))) == 0
    ((arrival, _),) = listener.kept
    assert (arrival.calling_ae, arrival.called_ae) == ("MODALITY", "WETREAD")


def test_a_request_that_cannot_be_parsed_is_answered_with_an_abort(listen):
    with RawSender(listen()) as sender:
        assert sender.ask(request(extra=b"\x20\x00\xff\xff")) == ABORTED


@pytest.mark.parametrize(
    "sop_class",
    ["1.2.840.10008.1.20.2", "1.2.840.10008.3.1.2.1.1", "1.2.840.10008.5.1.4.32.1", "1.2.840.10008.5.1.1.9.1"],
    ids=lambda sop_class: uid.UID(sop_class).keyword,
)
def test_a_retired_class_that_is_not_storage_is_refused(listen, sop_class):
    (refused,) = associate(listen(), sop_class).rejected_contexts
    assert refused.status == "Abstract Syntax Not Supported"


def test_an_unknown_syntax_is_refused_in_its_own_context_only(listen):
    ae = AE("MODALITY")
    for syntax in (uid.JPEG2000MC, uid.JPEG2000, uid.ImplicitVRLittleEndian):
        ae.add_requested_context(CR, syntax)
    association = ae.associate(HOST, listen().port, ae_title="WETREAD")
    association.release()
    assert [one.status for one in association.rejected_contexts] == ["Transfer Syntax(es) Not Supported"]
    assert [one.transfer_syntax for one in association.accepted_contexts] == [
        [uid.JPEG2000],
        [uid.ImplicitVRLittleEndian],
    ]


def jpeg_slide():
    return level(PICTURE, 1.0, syntax=uid.JPEGBaseline8Bit)[0]


@pytest.mark.parametrize("make", [jpeg_slide, lambda: jpeg_recording([jpeg(PICTURE)] * 2)], ids=["slide", "recording"])
def test_dcmtk_sends_jpeg_that_it_offers_beside_uncompressed_syntaxes(listen, tmp_path, make):
    listener, source = listen(), make()
    assert storescu(listener.port, saved(source, tmp_path), options=["-xy", "+C"]).returncode == 0
    received = dcmread(BytesIO(listener.kept[0][1]))
    assert (received.file_meta.TransferSyntaxUID, received.PixelData) == (uid.JPEGBaseline8Bit, source.PixelData)


def test_orthanc_sends_a_jpeg_slide_and_a_film_as_they_are(listen, tmp_path):
    listener, sources = listen(), [jpeg_slide(), film()]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Orthanc(tmp_path, listener.port) as orthanc:
        for source in sources:
            opener.open(f"{orthanc.url}/instances", encoded(source)).close()
        for instance in orthanc.json("/instances"):
            opener.open(f"{orthanc.url}/modalities/wetread/store", instance.encode()).close()
    received = {dcmread(BytesIO(content)).PixelData for _, content in listener.kept}
    assert received == {source.PixelData for source in sources}


@pytest.mark.parametrize(
    ("sop_class", "offered", "chosen"),
    [
        (SLIDE, [uid.JPEG2000MC, uid.JPEG2000, uid.ExplicitVRLittleEndian], uid.JPEG2000),
        (SLIDE, [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit], uid.ExplicitVRLittleEndian),
        (SLIDE, [uid.ExplicitVRBigEndian, uid.ImplicitVRLittleEndian], uid.ImplicitVRLittleEndian),
        (uid.VideoEndoscopicImageStorage, [uid.MPEG4HP41, uid.ImplicitVRLittleEndian], uid.MPEG4HP41),
        (uid.SecondaryCaptureImageStorage, [uid.MPEG4HP41, uid.ImplicitVRLittleEndian], uid.MPEG4HP41),
    ],
)
def test_slides_and_video_come_in_the_first_readable_syntax_that_the_sender_offers(listen, sop_class, offered, chosen):
    association = associate(listen(), sop_class, offered)
    association.release()
    assert association.accepted_contexts[0].transfer_syntax == [chosen]
