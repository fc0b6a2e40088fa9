"""A peer that stops reading, or answers a byte at a time, is given up."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pydicom import uid

from dicom_node.errors import InterruptedStoreError, PeerError, RefusedError
from dicom_node.net import deadlines, peers
from dicom_node.net.peers import Peer
from dicom_node.net.storage_scu import echo, storing
from dicom_node.net.stow import WebPeer
from tests.support.films import encoded, film
from tests.support.relay import Relay
from tests.support.servers import HOST, storescp

ENDLESS_PDU = b"\x04\x00\x00\x01\x00\x00" + bytes(60_000)
ENDLESS_HEADER = b"HTTP/1.1 200 OK\r\nServer: " + b"x" * 60_000


@pytest.fixture
def stalled(monkeypatch, tmp_path):
    """A relay to DCMTK, and a function that calls another and fails the test if that hangs."""
    monkeypatch.setattr(deadlines, "ANSWER_SECONDS", 2)
    monkeypatch.setattr(deadlines, "_SLOWEST_BYTES_PER_SECOND", 10**9)
    monkeypatch.setattr(peers, "_CONNECT_SECONDS", 1)
    with ThreadPoolExecutor(1) as pool, storescp("-od", tmp_path) as port, Relay(port) as relay:
        yield relay, lambda call: pool.submit(call).result(120)


def large_object():
    """More than the sockets' buffers hold."""
    return encoded(film(np.zeros((3000, 3000), np.uint16), SOPClassUID=uid.SecondaryCaptureImageStorage))


@pytest.mark.parametrize(
    ("content", "trickle"), [(large_object, b""), (lambda: encoded(film()), ENDLESS_PDU)], ids=["deaf", "slow"]
)
def test_c_store_ends_when_the_pacs_stalls_in_mid_object(stalled, content, trickle):
    relay, call = stalled
    relay.stall_after, relay.trickle = 20_000, trickle

    def send():
        classes = [uid.SecondaryCaptureImageStorage, film().SOPClassUID]
        with storing(Peer("PACS", HOST, relay.port), "WETREAD", classes) as channel:
            channel.store(content())

    with pytest.raises(InterruptedStoreError):
        call(send)


def test_an_association_request_ends_when_its_answer_never_does(stalled):
    relay, call = stalled
    relay.stall_after, relay.trickle = 0, ENDLESS_PDU
    with pytest.raises(PeerError, match="cannot be reached"):
        call(lambda: echo(Peer("PACS", HOST, relay.port), "WETREAD"))


def test_stow_rs_ends_when_its_answer_never_does(stalled):
    relay, call = stalled
    relay.stall_after, relay.trickle = 0, ENDLESS_HEADER
    with pytest.raises(RefusedError, match=r"did not (answer|confirm)"):
        call(lambda: WebPeer(f"http://{HOST}:{relay.port}", None, None).store(encoded(film())))
