"""`jobs retry`, `jobs cancel` and `resend`."""

import pytest

from tests.support.films import again, beside, chest, film
from worker import actors
from worker.errors import InvalidRequestError
from worker.inference.readers import study


def test_a_parked_job_is_retried_as_a_new_one_and_the_chain_says_by_whom(site, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(study, "read_still", lambda *_: 1 / 0)
        site.process(film())
    assert site.command("jobs", "retry", 1) == (0, "Job 1 is queued again as job 2.\n")
    with pytest.raises(InvalidRequestError, match="job 2 has taken its place"):
        site.command("jobs", "retry", 1)
    site.process()
    assert site.statuses() == ["failed", "done"]
    assert "PredecessorDocumentsSequence" in site.delivered()[1]
    assert [(one["command"], one["operator"]) for one in site.events("ordered")] == [("retry", actors.logged_in().name)]
    assert site.replay(status="failed")[0]["reason"] == "it was parked, and never read to the end"


def test_a_cancelled_job_is_not_read_and_is_not_retried_for_a_patient_that_was_corrected(site):
    site.receive(first := film())
    site.scheduler.tick()
    with pytest.raises(InvalidRequestError, match="there is no job 7"):
        site.command("jobs", "cancel", 1, 7)
    assert site.statuses() == ["queued"]
    site.command("jobs", "cancel", 1)
    site.process()
    assert (site.statuses(), site.delivered()) == (["cancelled"], [])
    site.receive(again(first, PatientID="RIGHT"))
    with pytest.raises(InvalidRequestError, match="changed, moved or removed"):
        site.command("jobs", "retry", 1)


def test_a_delivery_can_be_cancelled_and_sent_after_all(site):
    site.receive(film())
    site.work()
    site.command("jobs", "cancel", 1)
    site.deliver()
    assert site.delivered() == []
    for _ in range(2):
        site.command("resend", 1)
        site.deliver()
    assert site.delivered()[:2] == site.delivered()[2:] != []


def test_a_result_that_was_only_recorded_goes_where_it_is_told(make_site):
    site = make_site(routes=[{"name": "quiet", "model": "chest", "destinations": []}])
    site.process(film())
    for arguments, message in (([], "only recorded"), (["--destination", "pacs"], "no destination 'pacs'")):
        with pytest.raises(InvalidRequestError, match=message):
            site.command("resend", 1, *arguments)
    site.command("resend", 1, "--destination", "folder")
    site.deliver()
    assert len(site.delivered()) == 2


@pytest.mark.parametrize(
    ("overtake", "message"),
    [
        (lambda site, first: site.process(again(first, PatientID="RIGHT")), "withdrawn"),
        (lambda site, first: site.process(beside(first, chest(1.1))), "job 2 replaces it"),
        (lambda site, first: site.command("erase", "--study", first.StudyInstanceUID, "--yes"), "erased"),
    ],
)
def test_a_result_that_no_longer_stands_is_never_resent(make_site, overtake, message):
    site = make_site()
    site.process(first := film())
    overtake(site, first)
    with pytest.raises(InvalidRequestError, match=message):
        site.command("resend", 1)
