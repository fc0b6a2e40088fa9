import hashlib
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from ipaddress import ip_network
from itertools import pairwise

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelFind

from dicom_node.errors import PeerError
from dicom_node.net.peers import Peer
from dicom_node.net.storage_scu import echo
from tests.support import senders
from tests.support.films import chest, film, saved
from tests.support.senders import CR, associate
from tests.support.servers import HOST, storescu, wait_for
from worker.settings.sections import Tls


def store(listener, dataset):
    association = associate(listener, dataset.SOPClassUID)
    answer = association.send_c_store(dataset)
    association.release()
    return answer


def test_dcmtk_stores_and_the_hash_is_that_of_the_file(listen, tmp_path):
    listener, source = listen(), film()
    assert storescu(listener.port, saved(source, tmp_path), called="CHEST").returncode == 0
    ((arrival, content),) = listener.kept
    assert (arrival.sha256, arrival.size) == (hashlib.sha256(content).hexdigest(), len(content))
    assert (arrival.calling_ae, arrival.called_ae, arrival.address) == ("MODALITY", "CHEST", HOST)
    assert dcmread(BytesIO(content)) == source
    assert listener.leftovers() == []


def test_both_titles_are_checked(listen, caplog):
    listener = listen(calling_titles=["PACS"])
    echo(Peer("WETREAD", HOST, listener.port), "PACS")
    for called, calling in (("OTHER", "PACS"), ("WETREAD", "STRANGER")):
        with pytest.raises(PeerError, match="rejected"):
            echo(Peer(called, HOST, listener.port), calling)
    wait_for(lambda: "'OTHER'" in caplog.text and "'STRANGER'" in caplog.text)


@pytest.mark.parametrize(
    "sop_class",
    [uid.DermoscopicPhotographyImageStorage, uid.HangingProtocolStorage, "1.2.840.10008.5.1.4.1.1.5", "1.2.3.4.5"],
)
def test_every_storage_class_is_taken(listen, sop_class):
    listener = listen()
    assert store(listener, film(SOPClassUID=sop_class)).Status == 0
    assert len(listener.kept) == 1


def test_other_services_are_not_offered(listen):
    assert associate(listen(), StudyRootQueryRetrieveInformationModelFind).accepted_contexts == []


@pytest.mark.parametrize(
    ("offered", "chosen"),
    [
        ([uid.JPEG2000], uid.JPEG2000),
        ([uid.MPEG4HP41], uid.MPEG4HP41),
        ([uid.JPEGBaseline8Bit, uid.ImplicitVRLittleEndian], uid.ImplicitVRLittleEndian),
        ([uid.JPEG2000, uid.JPEGLSLossless], uid.JPEGLSLossless),
        ([uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian], uid.ExplicitVRLittleEndian),
    ],
)
def test_a_sender_is_never_made_to_compress_lossily(listen, offered, chosen):
    association = associate(listen(), syntaxes=offered)
    assert association.accepted_contexts[0].transfer_syntax == [chosen]
    association.release()


def fail(arrival):
    raise ConnectionError("the database is down")


@pytest.mark.parametrize(
    ("changes", "comment"),
    [({"reserve_bytes": 2**60}, "disk"), ({"max_object_bytes": 300_000}, "limit"), ({"keep": fail}, "not be kept")],
)
def test_what_is_not_kept_is_refused(listen, changes, comment):
    listener = listen(**changes)
    answer = store(listener, film())
    assert answer.Status == 0xA700
    assert comment in answer.ErrorComment
    assert listener.kept == listener.leftovers() == []


def test_a_link_that_drops_in_mid_object_leaves_nothing(listen):
    listener = listen()
    association = associate(listener)
    request = C_STORE()
    request.MessageID, request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = 1, CR, "1.2.3"
    request.DataSet = BytesIO(bytes(100_000))
    message = C_STORE_RQ()
    message.primitive_to_message(request)
    for fragment in list(message.encode_msg(association.accepted_contexts[0].context_id, 16384))[:-1]:
        association.dul.send_pdu(fragment)
    wait_for(listener.leftovers)
    association.dul.socket.close()
    wait_for(lambda: listener.arriving() == set() and not listener.leftovers())
    assert listener.kept == []


def test_a_study_is_arriving_while_its_association_is_open(listen):
    listener, source = listen(), film()
    association = associate(listener)
    association.send_c_store(source)
    assert listener.arriving() == {source.StudyInstanceUID}
    association.release()
    wait_for(lambda: listener.arriving() == set())


def test_an_idle_association_is_timed_out(listen):
    association = associate(listen(idle_seconds=0.3))
    assert wait_for(lambda: association.is_aborted)


def test_fifty_associations_at_once(listen, tmp_path):
    listener, path = listen(), saved(film(), tmp_path)
    with ThreadPoolExecutor(50) as pool:
        assert [run.returncode for run in pool.map(lambda _: storescu(listener.port, path), range(50))] == [0] * 50
    assert len(listener.kept) == 50


def test_one_association_too_many_is_rejected_until_another_ends(listen):
    listener = listen(max_associations=1)
    first = associate(listener)
    assert associate(listener).is_rejected
    first.release()
    wait_for(lambda: (later := associate(listener)).is_established and not later.release())


@pytest.mark.parametrize(("allowed", "status"), [("127.0.0.0/8", 0), ("192.0.2.0/24", 1)])
def test_only_listed_addresses_may_connect(listen, tmp_path, allowed, status):
    listener = listen(networks=[ip_network(allowed)])
    assert (min(storescu(listener.port, saved(film(), tmp_path)).returncode, 1), len(listener.kept)) == (
        status,
        1 - status,
    )


@pytest.mark.parametrize("mutual", [True, False])
def test_tls_with_dcmtk(listen, certificates, tmp_path, mutual):
    ca = certificates / "hospital-ca.crt"
    tls = Tls(certificate=certificates / "wetread.crt", key=certificates / "wetread.key", ca=ca if mutual else None)
    listener, path = listen(tls=tls.server()), saved(film(), tmp_path)

    def stored(*options):
        return storescu(listener.port, path, options=options).returncode == 0

    pacs, stranger = (
        ("+tls", certificates / f"{name}.key", certificates / f"{name}.crt") for name in ("pacs", "stranger")
    )
    with socket.create_connection((HOST, listener.port)) as stalled:
        stalled.send(b"\x16")  # A handshake that never ends holds up nobody.
        outcomes = [stored(*pacs, "+cf", ca), stored(*stranger, "+cf", ca), stored("+tla", "+cf", ca), stored()]
    assert outcomes == [True, not mutual, not mutual, False]
    assert len(listener.kept) == sum(outcomes)


def test_an_object_in_any_fragments_is_the_same_and_a_damaged_conversation_keeps_no_part(listen, capfd):
    listener, source, heard = listen(), film(chest()[:40, :40].copy()), []
    ae = AE("MODALITY")
    ae.add_requested_context(CR, uid.ExplicitVRLittleEndian)
    association = ae.associate(
        HOST,
        listener.port,
        ae_title="WETREAD",
        evt_handlers=[(evt.EVT_DATA_SENT, lambda event: heard.append(event.data))],
    )
    association.send_c_store(source)
    association.release()
    request, command, data, release = heard
    whole = listener.kept.pop()[1]

    def say(conversation):
        with socket.create_connection((HOST, listener.port)) as link, suppress(OSError):
            link.sendall(conversation)
            link.shutdown(socket.SHUT_WR)
            while link.recv(4096):
                pass
        kept, listener.kept[:] = [content for _, content in listener.kept], []
        wait_for(lambda: not listener.leftovers())
        return kept

    chance = random.Random(0)
    for _ in range(20):
        cuts = [12, *sorted(chance.choices(range(12, len(data)), k=4)), len(data)]
        values = [
            struct.pack(">IBB", end - start + 2, 1, 2 * (end == len(data))) + data[start:end]
            for start, end in pairwise(cuts)
        ]
        pdus = [struct.pack(">BxI", 4, len(body)) + body for body in (b"".join(values[:2]), b"".join(values[2:]))]
        assert say(request + command + b"".join(pdus) + release) == [whole]
    conversation = request + command + data
    for _ in range(150):
        assert say(conversation[: chance.randrange(len(conversation))]) == []
        damaged = bytearray(conversation)
        damaged[chance.randrange(len(request + command) + 12)] = chance.randrange(256)
        assert all(content.endswith(data[12:]) for content in say(damaged))
    assert "Traceback" not in capfd.readouterr().err


def test_a_command_that_names_two_classes_ends_its_association_with_the_cause(listen, caplog):
    association = associate(listen())
    two_classes = senders.command(AffectedSOPClassUID=[CR, CR], CommandField=0x30, CommandDataSetType=0x0101)
    association.dul.socket.send(two_classes)
    wait_for(lambda: association.is_aborted)
    wait_for(lambda: "its command cannot be parsed" in caplog.text)
