"""Storage Commitment, with Orthanc and with a scripted archive."""

import threading
import urllib.request
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import pytest
from pydicom import Dataset
from pynetdicom import AE, AllStoragePresentationContexts, build_role, evt
from pynetdicom.sop_class import Verification
from sqlalchemy import select

from dicom_node.dataset.encoding import fill
from dicom_node.net.commitment import scu
from dicom_node.net.commitment.answers import PUSH_MODEL
from dicom_node.net.storage_scp import Listener, ListenerConfig
from tests.support.films import again, film
from tests.support.servers import HOST, Orthanc, free_port, scripted_pacs, wait_for
from worker.db.tables import Delivery
from worker.delivery.commitment import CommitmentAnswers, CommitmentAsker
from worker.delivery.outbox import MAX_REFUSALS
from worker.delivery.transports import probe
from worker.monitoring.status import StatusService

INSTANCE = "1.2.840.10008.1.20.1.1"


@pytest.fixture
def committing(make_site, monkeypatch):
    """A site whose PACS is asked for commitment, with its listener on `port`."""
    monkeypatch.setattr(scu, "LINGER_SECONDS", 0)
    with ExitStack() as stack:

        def make(pacs_port, port=0, **settings):
            pacs = {"name": "pacs", "ae_title": "PACS", "host": HOST, "port": pacs_port, "storage_commitment": True}
            site = make_site(destinations=[pacs], **settings)
            config = ListenerConfig(HOST, port, ["WETREAD"], [], 4, 60, 2**30, 0)
            listener = Listener(
                config, site.folder.root / "incoming", site.intake.keep, CommitmentAnswers(site.database)
            )
            stack.callback(listener.drain, 0)
            site.port = listener.port
            return site

        yield make


def ask(site):
    CommitmentAsker(site.database, site.settings.destinations[0], "WETREAD").ask()


def answers(site):
    return [(len(event["committed"]), list(event["failed"].values())) for event in site.events("commitment")]


def commitment_problems(site):
    _, problems = site.service(StatusService).present()
    return [problem.text for problem in problems if problem.kind == "commitment"]


def report(association, request, failing=()):
    """Answer a request. The objects at the places in `failing` are not committed."""
    items = list(request.ReferencedSOPSequence)
    failed = [fill(Dataset(items[place]), FailureReason=0x0112) for place in failing]
    committed = [item for place, item in enumerate(items) if place not in failing]
    answer = fill(Dataset(), TransactionUID=request.TransactionUID, ReferencedSOPSequence=committed or None)
    fill(answer, FailedSOPSequence=failed or None)
    return association.send_n_event_report(answer, 2 if failed else 1, PUSH_MODEL, INSTANCE)[0].Status


@contextmanager
def calling_back(port, roles=(False, True)):
    ae = AE("PACS")
    ae.add_requested_context(PUSH_MODEL)
    association = ae.associate(
        HOST, port, ae_title="WETREAD", ext_neg=[build_role(PUSH_MODEL, *roles)] if roles else []
    )
    yield association
    association.release()


@contextmanager
def archive(on_same_association=False):
    """Gives its port and the requests that it got. Unless it answers on the same association, it never does."""
    requests, ae = [], AE("PACS")

    def on_action(event):
        requests.append(event.action_information)
        if on_same_association:
            event.assoc.bind(evt.EVT_PDU_SENT, start_answer)
        return 0, None

    def start_answer(event):
        event.assoc.unbind(evt.EVT_PDU_SENT, start_answer)
        threading.Thread(target=report, args=[event.assoc, requests[-1]]).start()

    for sop_class in (Verification, PUSH_MODEL, *(one.abstract_syntax for one in AllStoragePresentationContexts)):
        ae.add_supported_context(sop_class)
    handlers = [(evt.EVT_C_STORE, lambda _: 0), (evt.EVT_N_ACTION, on_action)]
    try:
        yield ae.start_server((HOST, 0), block=False, evt_handlers=handlers).server_address[1], requests
    finally:
        ae.shutdown()


def test_orthanc_commits_what_it_has_and_is_sent_again_what_it_lost(committing, tmp_path, new_database):
    port = free_port()
    with Orthanc(tmp_path, port) as pacs:
        site = committing(pacs.port, port, database_url=new_database())
        assert probe(site.settings.destinations[0], "WETREAD").endswith("offers Storage Commitment")
        site.process(film())
        lost = pacs.json("/instances")[0]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(urllib.request.Request(f"{pacs.url}/instances/{lost}", method="DELETE")).close()
        ask(site)
        assert wait_for(lambda: answers(site)) == [(1, ["0x0112"])]
        assert "did not commit it" in site.jobs()[0]["delivery_error"]
        site.pass_time()
        site.deliver()
        ask(site)
        assert wait_for(lambda: answers(site)[1:]) == [(1, [])]
        assert lost in pacs.json("/instances")
    assert (site.jobs()[0]["undelivered"], site.problems()) == (0, [])


def test_an_answer_on_the_same_association_counts(committing, monkeypatch):
    monkeypatch.setattr(scu, "LINGER_SECONDS", 60)
    with archive(on_same_association=True) as (port, requests):
        site = committing(port)
        site.process(film())
        ask(site)
        ask(site)
    assert (answers(site), len(requests)) == ([(2, [])], 1)


def test_silence_is_reported_and_asked_about_again_and_a_late_answer_still_counts(committing):
    def let_time_pass(session):
        for delivery in session.scalars(select(Delivery)):
            delivery.uncommitted_since -= timedelta(minutes=40)
            delivery.ask_at -= timedelta(minutes=40)

    with archive() as (port, requests):
        site = committing(port)
        site.process(film())
        ask(site)
        ask(site)
        assert (len(requests), commitment_problems(site)) == (1, [])
        for _ in range(2):
            with site.database.write() as session:
                let_time_pass(session)
            ask(site)
    assert len({request.TransactionUID for request in requests}) == 3
    assert [len(event["sop_instance_uids"]) for event in site.events("unanswered")] == [2]
    assert commitment_problems(site) == ["pacs has given no Storage Commitment for 2 object(s), after up to 80 minutes"]
    with calling_back(site.port, roles=None) as association:
        assert [report(association, requests[0]), report(association, requests[1], failing=[0])] == [0, 0]
    assert (answers(site), commitment_problems(site), site.jobs()[0]["undelivered"]) == ([(2, [])], [], 0)


def test_a_restart_asks_again_and_turning_it_off_ends_the_wait(committing):
    with archive() as (port, requests):
        site = committing(port)
        site.process(film())
        ask(site)
        site.restart()
        ask(site)
        site.restart(destinations=[site.settings.destinations[0].model_copy(update={"storage_commitment": False})])
    with site.database.read() as session:
        assert (len(requests), set(session.scalars(select(Delivery.uncommitted_since)))) == (2, {None})


def test_what_is_never_committed_is_parked_in_the_end(committing):
    with archive() as (port, requests):
        site = committing(port)
        site.process(film())
        with calling_back(site.port) as association:
            assert association.accepted_contexts[0].as_scp
            for _ in range(MAX_REFUSALS):
                site.pass_time()
                site.deliver()
                ask(site)
                report(association, requests[-1], failing=[0])
    assert (site.jobs()[0]["parked"], len(site.events("delivered"))) == (1, MAX_REFUSALS + 1)


def test_a_withdrawn_result_is_not_sent_again(committing):
    with archive() as (port, requests):
        site = committing(port)
        site.process(wrong := film())
        ask(site)
        site.process(again(wrong, PatientID="RIGHT"))
        with calling_back(site.port) as association:
            report(association, requests[0], failing=[0, 1])
    assert (answers(site), site.jobs()[0]["undelivered"]) == ([(0, ["0x0112"] * 2)], 0)


def test_the_listener_does_not_offer_to_commit(committing):
    site = committing(1)
    for roles in (None, (True, False)):
        with calling_back(site.port, roles) as association:
            assert association.accepted_contexts == []


def test_an_answer_that_is_broken_unasked_or_huge_changes_nothing(committing):
    site = committing(1)
    unasked = fill(Dataset(), TransactionUID="1.2.3")
    with calling_back(site.port) as association:

        def status_of(answer):
            return association.send_n_event_report(answer, 1, PUSH_MODEL, INSTANCE)[0].get("Status")

        assert [status_of(fill(Dataset(), RetrieveAETitle="PACS")), status_of(unasked)] == [0x0115, 0]
        assert status_of(fill(unasked, EncapsulatedDocument=bytes(2**20))) is None
    assert site.events("commitment") == []


def test_an_archive_without_the_service_is_named(committing, caplog):
    with scripted_pacs(port := free_port()):
        site = committing(port)
        site.process(film())
        ask(site)
    assert "does not offer Storage Commitment" in caplog.text
