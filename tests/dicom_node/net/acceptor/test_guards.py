"""What the listener adds to pynetdicom's acceptor: bounded memory, deadlines, and nothing left behind."""

import logging
import socket
import struct
import threading
import time
import tracemalloc
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.films import NAME, PATIENT_ID, film
from tests.support.senders import (
    ABORTED,
    ACCEPTED,
    DATA,
    RELEASED,
    RawSender,
    associate,
    command,
    data_set,
    fragment,
    pdu,
    request,
)
from tests.support.servers import HOST, wait_for
from worker.settings.sections import Tls

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")

MEGABYTE = bytes(2**20)


@contextmanager
def associated(listener):
    with RawSender(listener) as sender:
        assert sender.ask(request()) == ACCEPTED
        yield sender


def test_a_pdu_far_over_our_maximum_length_is_stored_in_little_memory(listen):
    sizes, size = [], 64 * len(MEGABYTE)
    with associated(listen(keep=lambda arrival: sizes.append(arrival.size))) as sender:
        tracemalloc.start()
        try:
            sender.link.sendall(command() + struct.pack(">BxIIBB", DATA, size + 6, size + 2, 1, 2))
            for _ in range(64):
                sender.link.sendall(MEGABYTE)
            assert sender.status(b"") == 0
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < size / 4
    assert size < sizes[0] < size + 1000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (struct.pack(">BxI", 5, 2**32 - 1), "PDU"),
        (struct.pack(">BxI", 1, 2**32 - 1), "PDU"),
        (pdu(DATA, struct.pack(">IBB", 2**31, 1, 1)), "do not add up"),
        (fragment(bytes(16_000), command=True, last=False) * 5, "command"),
        (fragment(b"data"), "no valid command"),
        (fragment(b"", command=True, context=3), "no valid command"),
        (command() + fragment(b"data", last=False) + command(), "did not finish"),
    ],
    ids=["long release", "long request", "long fragment", "endless command", "no command", "no context", "cut short"],
)
def test_a_sender_that_breaks_the_protocol_is_aborted_with_the_cause(listen, caplog, content, cause):
    listener = listen()
    with associated(listener) as sender:
        assert sender.ask(content) == ABORTED
    wait_for(lambda: cause in caplog.text and not listener.leftovers())
    assert listener.kept == []


def test_an_association_request_that_claims_gigabytes_is_not_read(listen):
    with RawSender(listen()) as sender:
        assert sender.ask(struct.pack(">BxI", 1, 2**32 - 1)) == ABORTED


def test_a_sender_that_does_not_wait_for_answers_has_one_object_open_at_a_time(listen):
    open_files = []
    listener = listen(keep=lambda arrival: open_files.append(len(listener.leftovers())))
    with associated(listener) as sender:
        both_in_one_pdu = pdu(DATA, command()[6:] + fragment(b"data")[6:])
        sender.link.sendall(both_in_one_pdu * 20)
        assert [sender.status(b"") for _ in range(20)] == [0] * 20
        assert sender.ask(pdu(5, bytes(4))) == RELEASED
    assert open_files == [1] * 20


@pytest.mark.parametrize(
    "flaw", [{"AffectedSOPInstanceUID": None}, {"AffectedSOPInstanceUID": "1." * 40}, {"Priority": 9}], ids=str
)
def test_a_flaw_in_a_part_of_the_command_that_we_do_not_need_loses_no_object(listen, flaw):
    listener = listen()
    with associated(listener) as sender:
        assert sender.status(command(**flaw) + fragment(data_set(film()))) == 0
    assert len(listener.kept) == 1


def test_other_requests_are_answered_and_the_association_goes_on(listen):
    listener = listen()
    with associated(listener) as sender:
        assert sender.status(command(CommandField=0x20) + fragment(b"a C-FIND's query")) == 0x0211
        assert sender.status(command(CommandDataSetType=0x0101)) == 0xA700
        assert sender.status(command(CommandField=0x30, CommandDataSetType=0x0101)) == 0
    assert listener.kept == listener.leftovers() == []


def test_the_time_that_we_take_to_keep_an_object_is_not_the_senders_silence(listen):
    with associated(listen(keep=lambda arrival: time.sleep(2.5), idle_seconds=2)) as sender:
        assert sender.status(command() + fragment(b"data")) == 0
        assert sender.ask(pdu(5, bytes(4))) == RELEASED


def test_silence_in_mid_pdu_is_timed_out_and_leaves_nothing(listen, caplog):
    listener = listen(idle_seconds=1)
    with associated(listener) as sender:
        assert sender.ask(command() + fragment(data_set(film()))[:-1]) == ABORTED
    wait_for(lambda: "timed out" in caplog.text and not listener.leftovers())


def test_connections_that_have_asked_for_nothing_take_no_place(listen):
    listener = listen(max_associations=1)
    with RawSender(listener) as silent, RawSender(listener) as slow:
        slow.link.sendall(request()[:20])
        association = associate(listener)
        assert association.is_established
        association.release()
        assert silent.ask(request()) == ACCEPTED


def test_draining_ends_every_connection_and_leaves_no_thread_or_file(listen, certificates):
    before = set(threading.enumerate())
    tls = Tls(certificate=certificates / "wetread.crt", key=certificates / "wetread.key")
    plain, secure = listen(idle_seconds=600), listen(idle_seconds=600, tls=tls.server())
    with ExitStack() as stack:
        stack.enter_context(socket.create_connection((HOST, secure.port))).send(b"\x16")
        stack.enter_context(RawSender(plain))
        stack.enter_context(associated(plain))
        stack.enter_context(associated(plain)).link.sendall(command() + fragment(b"half", last=False))
        wait_for(plain.leftovers)
        plain.drain(0.1)
        secure.drain(0.1)
        wait_for(lambda: set(threading.enumerate()) <= before)
    assert plain.leftovers() == []


@pytest.mark.filterwarnings("ignore:Expected implicit VR")
def test_no_patient_is_logged_when_an_object_is_taken_for_a_command_or_cannot_be_kept(listen, caplog):
    def fail(arrival):
        raise ValueError(NAME)

    caplog.set_level(logging.DEBUG)
    with associated(listen(keep=fail)) as sender:
        assert sender.status(command() + fragment(data_set(film()))) == 0xA700
        assert sender.ask(fragment(data_set(film())[:2000], command=True)) == ABORTED
    wait_for(lambda: "cannot be parsed" in caplog.text)
    assert NAME not in caplog.text
    assert PATIENT_ID not in caplog.text
