"""A compressed picture goes as it is where that is accepted, and uncompressed elsewhere."""

from io import BytesIO

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, evt

from dicom_node.errors import RefusedError, UnsendableError
from dicom_node.results.recasting import uncompressed
from tests.support.films import film
from tests.support.receivers import WebReceiver
from tests.support.results import compressed_picture
from tests.support.servers import HOST, Orthanc
from worker.delivery.transports import open_channel
from worker.settings.destinations import Destination

CAPTURE = uid.SecondaryCaptureImageStorage
JPEG, EXPLICIT, IMPLICIT = uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian


def send(content, **settings):
    with open_channel(Destination(name="pacs", **settings), "WETREAD", [CAPTURE]) as channel:
        return channel.store(content)


def syntaxes_received(content, accepted, failing=None):
    received, ae = [], AE("PACS")

    def on_store(event):
        received.append(event.context.transfer_syntax)
        assert dcmread(BytesIO(event.encoded_dataset())).pixel_array.shape[-1] == 3
        return 0xC000 if received[-1] == failing else 0

    ae.add_supported_context(CAPTURE, accepted)
    server = ae.start_server((HOST, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, on_store)])
    try:
        send(content, ae_title="PACS", host=HOST, port=server.server_address[1])
    finally:
        ae.shutdown()
    return received


@pytest.mark.parametrize(
    ("accepted", "failing", "expected"),
    [
        ([EXPLICIT, JPEG], None, [JPEG]),
        ([EXPLICIT], None, [EXPLICIT]),
        ([IMPLICIT], None, [IMPLICIT]),
        ([EXPLICIT, JPEG], JPEG, [JPEG, EXPLICIT]),
    ],
)
def test_a_picture_is_uncompressed_only_for_a_pacs_that_refuses_it(accepted, failing, expected):
    assert syntaxes_received(compressed_picture(), accepted, failing) == expected


def test_a_picture_that_was_stored_uncompressed_stays_so():
    old = uncompressed(compressed_picture())
    assert syntaxes_received(old, [JPEG, IMPLICIT]) == [IMPLICIT]
    with pytest.raises(UnsendableError, match="in Explicit VR Little Endian"):
        syntaxes_received(old, [JPEG])


def test_a_dicomweb_server_that_refuses_it_gets_it_uncompressed():
    content = compressed_picture()
    with WebReceiver() as web:
        web.answer = 415, {}
        with pytest.raises(RefusedError, match="HTTP 415"):
            send(content, url=web.fhir)
    assert [content in one.body for one in web.requests] == [True, False]
    assert uncompressed(content) in web.requests[1].body


def test_with_compressed_off_a_stored_picture_goes_uncompressed(make_site, tmp_path):
    folders = [{"name": str(wish), "folder": tmp_path / str(wish), "compressed": wish} for wish in (True, False)]
    make_site(destinations=[folder | {"objects": "heat-map"} for folder in folders], worker={}).process(film())
    syntaxes = [dcmread(next(one["folder"].iterdir())).file_meta.TransferSyntaxUID for one in folders]
    assert syntaxes == [JPEG, EXPLICIT]


def test_orthanc_keeps_it_compressed_by_either_protocol(tmp_path):
    with Orthanc(tmp_path, web=True) as pacs:
        send(compressed_picture(), ae_title="PACS", host=HOST, port=pacs.port)
        send(compressed_picture(), url=f"{pacs.url}/dicom-web")
        kept = [pacs.json(f"/instances/{one}/metadata?expand")["TransferSyntax"] for one in pacs.json("/instances")]
    assert kept == [JPEG, JPEG]
