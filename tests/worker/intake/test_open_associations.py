"""A study is held open only while an object of it may be arriving."""

import threading
from dataclasses import replace
from datetime import timedelta

import pytest

from dicom_node.net.storage_scp import Listener, ListenerConfig
from tests.support.films import beside, chest, film, saved
from tests.support.senders import ACCEPTED, RawSender, command, data_set, fragment, request
from tests.support.servers import HOST, storescu, wait_for
from worker.intake import holding


@pytest.fixture
def listener(site):
    """It lets an association be silent for longer than a test waits."""
    with site.folder.incoming() as incoming:
        left = threading.Event()
        listener = Listener(
            ListenerConfig(HOST, 0, ["WETREAD"], [], 4, 600, 2**30, 0), incoming, site.intake.keep, None, left.set
        )
        listener.left = left
        listener.writing = lambda: any(path.stat().st_size > 20_000 for path in incoming.iterdir())
        site.scheduler = replace(site.scheduler, arriving=listener.arriving)
        yield listener
        listener.drain(0)


@pytest.fixture
def sender(listener):
    with RawSender(listener) as sender:
        assert sender.ask(request()) == ACCEPTED
        yield sender


def start_sending(sender, listener, image):
    """Send the first half of an image, and return the rest."""
    content = data_set(image)
    sender.link.sendall(command() + fragment(content[:200_000], last=False))
    wait_for(listener.writing)
    return fragment(content[200_000:])


def scheduled(site):
    site.scheduler.tick()
    return site.jobs()


def test_the_last_study_on_an_association_that_stays_open_is_read(site, sender):
    assert sender.status(command() + fragment(data_set(film()))) == 0
    wait_for(lambda: scheduled(site), seconds=60)
    assert sender.status(command() + fragment(data_set(film()))) == 0


def test_a_slow_first_object_of_an_association_holds_its_study(site, listener, sender, tmp_path):
    first = film()
    assert storescu(listener.port, saved(first, tmp_path)).returncode == 0
    wait_for(lambda: not listener.arriving())
    rest = start_sending(sender, listener, beside(first, chest(1.1)))
    assert scheduled(site) == []
    assert sender.status(rest) == 0
    assert {job["status"] for job in wait_for(lambda: scheduled(site))} == {"queued"}


def test_a_slow_object_of_another_study_does_not_hold_the_last_one(site, listener, sender):
    assert sender.status(command() + fragment(data_set(film()))) == 0
    rest = start_sending(sender, listener, film())
    wait_for(lambda: scheduled(site), seconds=60)
    assert sender.status(rest) == 0


def test_an_object_whose_study_is_not_known_yet_holds_the_last_one(site, listener, sender):
    first = film()
    assert sender.status(command() + fragment(data_set(first))) == 0
    wait_for(lambda: not listener.arriving(), seconds=60)
    content = data_set(beside(first))
    sender.link.sendall(command() + fragment(content[: content.index(first.StudyInstanceUID.encode()) + 9], last=False))
    wait_for(listener.arriving)
    assert scheduled(site) == []


def test_an_association_that_closes_says_so_and_holds_nothing(listener, tmp_path):
    assert storescu(listener.port, saved(film(), tmp_path)).returncode == 0
    wait_for(listener.left.is_set)
    assert listener.arriving() == set()


def test_a_study_is_held_for_other_listeners_too_and_no_longer_than_it_arrives(site, monkeypatch):
    monkeypatch.setattr(holding, "_HOLD", timedelta(days=1))
    holder = holding.Holder(site.database)
    holder.hold(holder.uids_of({site.receive(film())}))
    assert scheduled(site) == []
    holder.hold(())
    assert len(scheduled(site)) == 1
