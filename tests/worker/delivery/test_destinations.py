"""A destination that is renamed, or leaves the settings."""

import json
from collections import Counter

import pytest
from pydicom import dcmread

from tests.support.films import again, film
from worker.errors import InvalidRequestError


def held(folder):
    return Counter((one.PatientID, one.Modality) for one in map(dcmread, folder.glob("*.dcm")))


@pytest.fixture
def busy(make_site, database_url, tmp_path):
    """A site with one result delivered to `old`, one in the outbox, one queued, and one study still open."""
    site = make_site(database_url=database_url, destinations=[{"name": "old", "folder": tmp_path / "pacs"}])
    site.process(sent := film(PatientID="WRONG"))
    site.receive(film(PatientID="UNSENT"))
    site.work()
    site.receive(film(PatientID="QUEUED"))
    site.scheduler.tick()
    site.receive(film(PatientID="OPEN"))
    return site, again(sent, PatientID="RIGHT")


WAITING = Counter({("UNSENT", "SR"): 2, ("QUEUED", "SR"): 2, ("OPEN", "SR"): 2, ("WRONG", "KO"): 1, ("RIGHT", "SR"): 2})


def test_results_and_rejection_notes_follow_the_address(busy, tmp_path):
    site, correction = busy
    for name in ("interim", "new"):
        site.restart(destinations=[{"name": name, "folder": tmp_path / "pacs"}])
    site.process(correction)
    assert held(tmp_path / "pacs") == WAITING + Counter({("WRONG", "SR"): 2})
    assert sum(job["undelivered"] for job in site.jobs()) == 0
    assert site.problems() == []


@pytest.mark.parametrize("answer", [("rename", "old", "new"), ("drop", "old")], ids=lambda answer: answer[0])
def test_status_asks_what_to_do_with_a_destination_that_is_gone(busy, tmp_path, answer):
    site, correction = busy
    site.restart(destinations=[{"name": "new", "folder": tmp_path / "moved"}])
    site.process(correction)
    (question,) = (one for one in json.loads(site.command("status", "--json")[1])["problems"] if one.startswith("old"))
    assert "7 object(s)" in question
    assert "wetread destinations rename old" in question
    for wrong in ("new", "never"):
        with pytest.raises(InvalidRequestError):
            site.command("destinations", "drop", wrong)
    site.command("destinations", *answer)
    site.process()
    assert held(tmp_path / "moved") == (WAITING if "rename" in answer else {("RIGHT", "SR"): 2})
    assert sum(job["undelivered"] for job in site.jobs()) == 0
