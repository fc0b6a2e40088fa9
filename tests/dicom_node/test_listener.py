import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from io import BytesIO

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, _config, dimse_messages
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelFind

from dicom_node.errors import PeerError
from dicom_node.listener import Listener, Terms
from dicom_node.sender import Peer, echo
from tests.support.films import film, saved
from tests.support.servers import HOST, storescu, wait_for

CR = uid.ComputedRadiographyImageStorage


@pytest.fixture
def listen(tmp_path, monkeypatch):
    monkeypatch.setattr(_config, "STORE_RECV_CHUNKED_DATASET", False)  # Both are put back afterwards.
    monkeypatch.setattr(dimse_messages, "NamedTemporaryFile", dimse_messages.NamedTemporaryFile)
    (incoming := tmp_path / "incoming").mkdir()

    def start(keep=None, **changes):
        kept = []

        def remember(arrival):
            kept.append((arrival, arrival.path.read_bytes()))
            return dcmread(arrival.path).StudyInstanceUID

        terms = {"called_titles": ["WETREAD", "CHEST"], "calling_titles": [], "max_associations": 64}
        terms |= {"idle_seconds": 60, "max_object_bytes": 2**30, "reserve_bytes": 0}
        listener = Listener(Terms(HOST, 0, **terms | changes), incoming, keep or remember)
        stack.callback(listener.drain, 0)
        listener.kept, listener.leftovers = kept, lambda: list(incoming.iterdir())
        return listener

    with ExitStack() as stack:
        yield start


def associate(listener, sop_class=CR, syntaxes=(uid.ExplicitVRLittleEndian,)):
    ae = AE("MODALITY")
    ae.add_requested_context(sop_class, list(syntaxes))
    return ae.associate(HOST, listener.port, ae_title="WETREAD")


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
