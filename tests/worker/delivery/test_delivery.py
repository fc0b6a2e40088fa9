from io import BytesIO

import pytest
from pydicom import dcmread, uid

from dicom_node.dataset.encoding import as_implicit_vr
from tests.support.films import again, chest, film
from tests.support.reports import named_by, scores_of
from tests.support.results import every_kind
from tests.support.servers import HOST, free_port, scripted_pacs
from worker.delivery.outbox import MAX_REFUSALS
from worker.delivery.sender import Sender
from worker.settings.destinations import Destination


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def site(make_site, port, tmp_path):
    """One result, waiting for a PACS and a folder."""
    pacs = Destination(name="pacs", ae_title="PACS", host=HOST, port=port)
    site = make_site(destinations=[pacs, Destination(name="copy", folder=tmp_path / "copy")])
    site.receive(film())
    site.work()
    return site


def waiting(site):
    (job,) = site.jobs()
    return job["undelivered"], job["delivery_error"]


def test_a_pacs_that_is_down_holds_up_only_itself_and_gets_the_stored_objects_later(site, port, tmp_path):
    site.deliver()
    assert waiting(site) == (2, f"PACS at {HOST}:{port} cannot be reached")
    site.pass_time()
    with scripted_pacs(port) as received:
        site.deliver()
    assert waiting(site) == (0, None)
    for document in (dcmread(BytesIO(content)) for content in received):
        assert document == dcmread(tmp_path / "copy" / f"{document.SOPInstanceUID}.dcm")
    assert len(received) == 2


@pytest.mark.parametrize(
    ("answer", "error"), [(lambda event: 0xA700, "status 0xA700"), (lambda event: event.assoc.abort(), "broke off")]
)
def test_a_failure_is_retried_with_the_same_bytes(site, port, answer, error):
    with scripted_pacs(port, answer) as first:
        site.deliver()
    assert waiting(site)[0] == 2
    assert error in waiting(site)[1]
    site.pass_time()
    with scripted_pacs(port) as second:
        site.deliver()
    assert waiting(site) == (0, None)
    assert first[0] in second


def test_a_warning_counts_as_delivered(site, port):
    with scripted_pacs(port, lambda event: 0xB000):
        site.deliver()
    assert waiting(site) == (0, None)
    assert [event["answer"] for event in site.events("delivered") if event["destination"] == "pacs"] == ["0xB000"] * 2


def test_a_refused_class_is_parked_with_its_cause_until_it_is_resent(site, port):
    with scripted_pacs(port, sop_classes=[uid.BasicTextSRStorage]) as received:
        for _ in range(2):
            site.pass_time()
            site.deliver()
    assert len(received) == 1
    assert waiting(site) == (1, "pacs does not accept Comprehensive SR Storage")
    assert len(site.events("parked")) == site.jobs()[0]["parked"] == 1
    with scripted_pacs(port) as received:
        site.deliver()
        assert received == []
        assert site.command("resend", "--parked") == (0, "Job 1: 1 object(s) will go to pacs.\n")
        site.deliver()
    assert (len(received), waiting(site)) == (1, (0, None))


def test_a_class_that_the_pacs_takes_is_negotiated_and_is_what_a_rejection_note_names(site, port, tmp_path):
    classes = [uid.EnhancedSRStorage, uid.KeyObjectSelectionDocumentStorage]
    with scripted_pacs(port, sop_classes=classes) as received:
        site.deliver()
        site.process(again(dcmread(next(site.folder.root.glob("spool/*/*"))), PatientID="RIGHT"))
    text, coded, *later = (dcmread(BytesIO(content)) for content in received)
    (note,) = (one for one in later if one.Modality == "KO")
    assert named_by(note) == {(uid.EnhancedSRStorage, one.SOPInstanceUID) for one in (text, coded)}
    assert not (tmp_path / "copy" / f"{coded.SOPInstanceUID}.dcm").exists()
    assert coded.SOPInstanceUID in [event["sop_instance_uid"] for event in site.events("delivered")]
    assert (len(scores_of(coded)), site.problems()) == (14, [])


def test_each_destination_gets_the_objects_and_the_class_that_it_asks_for(make_site, tmp_path):
    wishes = {
        "all": {},
        "people": {"objects": ["text", "heat-map"]},
        "old": {"objects": "coded", "sr_class": "enhanced"},
    }
    site = make_site(
        destinations=[{"name": name, "folder": tmp_path / name, **wish} for name, wish in wishes.items()], worker={}
    )
    site.process(first := film())
    got = {name: {dcmread(path).SOPClassUID for path in (tmp_path / name).iterdir()} for name in wishes}
    people = {uid.BasicTextSRStorage, uid.SecondaryCaptureImageStorage}
    assert got == {"all": {*people, uid.ComprehensiveSRStorage}, "people": people, "old": {uid.EnhancedSRStorage}}
    site.process(again(first, chest(1.1)))
    old, new = sorted(map(dcmread, (tmp_path / "old").iterdir()), key=lambda one: "PredecessorDocumentsSequence" in one)
    assert named_by(new, "PredecessorDocumentsSequence") == {(old.SOPClassUID, old.SOPInstanceUID)}


def test_a_destination_that_is_down_is_left_alone_for_a_while(site, port):
    sender = Sender(site.database, site.folder, site.settings.active_destinations[0], "WETREAD", _outages=10)
    sender.deliver()
    site.pass_time()
    with scripted_pacs(port) as received:
        sender.deliver()
    assert received == []


def test_a_changed_report_file_is_never_sent(site, port):
    for path in site.folder.root.glob("reports/*/*"):
        path.write_bytes(path.read_bytes().replace(b"PID-77413", b"PID-00000"))
    with scripted_pacs(port) as received:
        site.deliver()
    assert received == []
    assert "has been changed" in waiting(site)[1]


def test_an_object_that_the_pacs_has_already_counts_as_delivered(site, port):
    with scripted_pacs(port, lambda event: 0x0111):
        site.deliver()
    assert waiting(site) == (0, None)


@pytest.mark.parametrize("refuse", [lambda event: event.assoc.abort(), lambda event: 0xC000], ids=["abort", "status"])
def test_a_kind_that_the_pacs_cannot_take_holds_up_no_other_and_is_parked_in_the_end(site, port, refuse):
    for _ in range(2):
        site.receive(film())
    site.work()

    def answer(event):
        return refuse(event) if event.request.AffectedSOPClassUID == uid.BasicTextSRStorage else 0

    with scripted_pacs(port, answer):
        site.deliver()
        assert [job["undelivered"] for job in site.jobs()] == [1, 1, 1]
        for _ in range(3 * MAX_REFUSALS):
            site.pass_time()
            site.deliver()
    assert [job["parked"] for job in site.jobs()] == [1, 1, 1]


@pytest.mark.parametrize(("taken", "status"), [(0, 0xC000), (1, 0xA700)], ids=["all refused", "filled up"])
def test_nothing_is_parked_while_the_pacs_is_at_fault(site, port, taken, status):
    with scripted_pacs(port, lambda event: status if len(received) > taken else 0) as received:
        for _ in range(MAX_REFUSALS + 2):
            site.pass_time()
            site.deliver()
    assert (waiting(site)[0], site.events("parked")) == (2 - taken, [])


def test_an_urgent_result_overtakes_the_outbox_even_in_mid_batch(make_site, port):
    routes = [{"name": "urgent", "model": "chest", "priority": 0, "called_ae": "ER"}, {"name": "all", "model": "chest"}]
    site = make_site(destinations=[Destination(name="pacs", ae_title="PACS", host=HOST, port=port)], routes=routes)
    for _ in range(2):
        site.receive(film())
    site.work()

    def answer(event):
        if len(received) == 1:
            site.receive(film(PatientID="URGENT"), "ER")
            site.work()
        return 0

    with scripted_pacs(port, answer) as received:
        site.deliver()
    urgent = [dcmread(BytesIO(content)).PatientID == "URGENT" for content in received]
    assert urgent == [False, True, True, False, False, False]


def test_every_kind_of_object_is_the_same_in_implicit_vr():
    for document in every_kind():
        original, converted = (dcmread(BytesIO(one)) for one in (document.content, as_implicit_vr(document.content)))
        assert converted.file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
        assert [(one.tag, one.value) for one in converted.iterall() if one.VR != "SQ"] == [
            (one.tag, one.value) for one in original.iterall() if one.VR != "SQ"
        ]
