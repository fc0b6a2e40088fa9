"""Reading past studies again, and withdrawing results."""

from datetime import date, timedelta

import pytest

from models.bundle.folders import MANIFEST, WEIGHTS, find_bundle
from models.errors import ModelError
from tests.support.films import beside, chest, film
from tests.support.reloading import TB, Configured, json_lines, own_bundle
from tests.support.reports import named_by, predecessors, text_of
from worker.admin.deployments.repair import RepairService
from worker.db.job_filter import JobFilter
from worker.errors import ConflictError, InvalidRequestError, NoMatchError, NotFoundError

FILMS = [{"name": "films", "model": "chest"}, {"name": "drafts", "model": "chest-report"}]


def served(tag):
    return {"models": {"tb": {"bundle": own_bundle(tag, {"old": -5, "new": 5}[tag])}}}


@pytest.fixture
def rolled_back(site):
    """The bad bundle read A1 and A2, and the good one A0 and A3."""
    with Configured(site).listening(**served("old")) as configured:
        configured.films = [film(AccessionNumber=f"A{number}") for number in range(4)]
        for tag, images in (("old", [0]), ("new", [1, 2]), ("old", [3])):
            configured.reload(**served(tag))
            site.process(*(configured.films[number] for number in images))
        yield configured


on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def said(configured, *arguments):
    return json_lines(configured.command("jobs", *arguments, "--json"))


def test_reread_first_shows_and_then_replaces(rolled_back):
    site, before = rolled_back.site, rolled_back.site.events()
    shown = rolled_back.command("jobs", "reread", "--bundle", "tb.new")[1]
    assert ("This would queue 2 job(s)" in shown, "A1" in shown, "A3" in shown) == (True, True, False)
    assert site.events() == before

    bad = {document.SOPInstanceUID for document in site.delivered() if document.AccessionNumber in ("A1", "A2")}
    assert [one["new_job"] for one in said(rolled_back, "reread", "--bundle", "tb.new", "--yes")] == [5, 6]
    assert {one["skipped"] for one in said(rolled_back, "reread", "--bundle", "tb.new", "--yes")} == {
        "it is queued for the present bundle"
    }
    site.process(film(AccessionNumber="LIVE"))
    assert [record["job"] for record in site.events("result")][4:] == [7, 5, 6]
    assert set().union(*map(predecessors, site.delivered())) == bad
    assert [job["findings"][0]["flagged"] for job in site.jobs()[4:]] == [False] * 3
    assert [(one["job"], one["command"]) for one in site.events("ordered")] == [(2, "reread"), (3, "reread")]
    assert ({row["verdict"] for row in site.replay()}, site.problems()) == ({"identical"}, [])
    with pytest.raises(NoMatchError):
        rolled_back.command("jobs", "reread", "--bundle", "tb.new")


@on_sqlite
def test_the_selection(rolled_back):
    def chosen(*options):
        return [one["accession"] for one in said(rolled_back, "reread", *options) if not one["skipped"]]

    digest = find_bundle(own_bundle("new", 5)).digest
    assert chosen("--since", date.today()) == chosen("--bundle", digest[:8]) == ["A1", "A2"]
    assert chosen("--accession", "A2") == chosen("--study", rolled_back.films[2].StudyInstanceUID) == ["A2"]
    for command in ("reread", "withdraw"):
        for options, error in [
            ((), InvalidRequestError),
            (("--accession", ""), InvalidRequestError),
            (("--bundle", "tb.nwe"), NotFoundError),
            (("--study", ""), NoMatchError),
            (("--until", date.today() - timedelta(days=1)), NoMatchError),
        ]:
            with pytest.raises(error):
                rolled_back.command("jobs", command, *options, "--yes")

    kept = rolled_back.site.folder.bundle(digest).folder
    (kept / WEIGHTS).write_bytes(b"damaged")
    assert len(said(rolled_back, "withdraw", "--bundle", "tb.new")) == 2
    (kept / MANIFEST).write_text("{}")
    with pytest.raises(ModelError, match="cannot be read"):
        said(rolled_back, "withdraw", "--bundle", "tb.new")


@on_sqlite
def test_a_reread_survives_the_same_image_arriving_again_and_a_retry(rolled_back):
    site = rolled_back.site
    said(rolled_back, "reread", "--bundle", "tb.new", "--yes")
    site.receive(rolled_back.films[1])
    site.command("jobs", "cancel", 6)
    site.command("jobs", "retry", 6)
    site.process()
    assert site.statuses()[4:] == ["superseded", "cancelled", "done", "done"]


@on_sqlite
def test_what_cannot_be_read_again_is_named(rolled_back):
    site = rolled_back.site
    site.prune()
    site.process(beside(rolled_back.films[1], chest(1.2)))
    assert {one["skipped"].partition(":")[0] for one in said(rolled_back, "reread", "--since", date.today())} == {
        "its images were pruned"
    }


@on_sqlite
def test_a_reread_waits_for_the_reload(rolled_back):
    rolled_back.write(**served("new"))
    with pytest.raises(ConflictError, match="run `wetread reload` first"):
        rolled_back.command("jobs", "reread", "--bundle", "tb.old", "--yes")


def test_withdraw_first_shows_and_then_retracts(rolled_back):
    site, before = rolled_back.site, rolled_back.site.events()
    shown, of_live = (rolled_back.command("jobs", "withdraw", "--bundle", name)[1] for name in ("tb.new", "tb.old"))
    assert "This would withdraw 2 result(s)" in shown
    assert ("still reads" in shown, "tb.old still reads new studies" in of_live) == (False, True)
    assert site.events() == before

    bad = {document.SOPInstanceUID for document in site.delivered() if document.AccessionNumber in ("A1", "A2")}
    assert [one["destinations"] for one in said(rolled_back, "withdraw", "--bundle", "tb.new", "--yes")] == [
        ["folder"]
    ] * 2
    site.process()
    notes = site.delivered("KO")
    assert {uid for note in notes for _, uid in named_by(note)} == bad
    assert all("operator" in text_of(note) for note in notes)
    assert [job["withdrawn"] for job in site.jobs()] == [False, True, True, False]
    assert all(record["operator"] for record in site.events("withdrawn"))

    said(rolled_back, "reread", "--accession", "A1", "--yes")
    site.process()
    assert (site.statuses()[4:], site.problems()) == (["done"], [])


@pytest.mark.parametrize(("command", "statuses"), [("withdraw", ["cancelled"]), ("reread", ["superseded", "done"])])
def test_jobs_that_wait_for_the_bad_bundle_send_nothing(make_site, command, statuses):
    site = make_site(routes=[])
    with Configured(site).listening(**served("new")) as configured:
        site.receive(film())
        site.tick()
        configured.reload(**served("old"))
        said(configured, command, "--bundle", "tb.new", "--yes")
    site.process()
    assert site.statuses() == statuses
    assert not any(finding["flagged"] for job in site.jobs() for finding in job["findings"])


def test_a_result_that_was_only_recorded_stays_unsent_and_trials_are_left_alone(make_site):
    site = make_site(routes=[])
    keys = {"models": {"tb": {"bundle": own_bundle("new", 5), "trials": [own_bundle("old", -5)]}}}
    with Configured(site).listening(**keys) as configured:
        site.pull(film())
        site.process()
        configured.reload(**served("old"))
        assert [one["job"] for one in said(configured, "reread", "--since", date.today(), "--yes")] == [1]
        site.process()
        assert [one["job"] for one in said(configured, "withdraw", "--since", date.today(), "--yes")] == [1, 3]
    assert (site.statuses(), site.events("delivered")) == (["done"] * 3, [])


def test_a_draft_goes_with_its_classifier(make_site, altered, reader):
    site = make_site(routes=[])
    with Configured(site).listening(routes=FILMS, models={"chest": {"bundle": altered(hernia=0.0)}}) as configured:
        site.process(film())
        configured.reload(routes=FILMS, models={"chest": {"disabled_findings": ["mass"]}})
        assert said(configured, "reread", "--model", "chest-report")[0]["skipped"] == "the present bundle made it"
        said(configured, "reread", "--model", "chest", "--yes")
        site.process()
        withdrawn = said(configured, "withdraw", "--model", "chest", "--bundle", reader.bundle.digest)
    _, first_draft, scores, draft = site.events("result")
    assert ("hernia" in first_draft["draft"].lower(), "hernia" in (draft["draft"] or "").lower()) == (True, False)
    assert draft["images"][0]["scores"] == scores["images"][0]["scores"]
    assert "mass" not in scores["images"][0]["scores"]
    assert [one["job"] for one in withdrawn] == [3, 4]


def test_a_reread_goes_where_the_result_went_and_not_to_a_destination_that_was_dropped(make_site, tmp_path):
    first, second = ({"name": name, "folder": tmp_path / name} for name in ("first", "second"))
    site = make_site(routes=[TB[0] | {"destinations": "first"}], destinations=[first, second], **served("new"))
    site.process(film())
    site.command("resend", 1, "--destination", "second")
    site.restart(routes=[TB[0] | {"destinations": []}], destinations=[second], **served("old"))

    def destinations():
        return site.service(RepairService).reread(JobFilter(accession="A100"), dry_run=True)[0].destinations

    assert destinations() == ["first", "second"]
    site.command("destinations", "drop", "first")
    assert destinations() == ["second"]


def test_a_retry_does_not_bring_back_a_bundle_that_was_rolled_back(make_site):
    site = make_site(routes=[])
    with Configured(site).listening(**served("new")) as configured:
        site.receive(film())
        site.tick()
        configured.reload(**served("old"))
        said(configured, "withdraw", "--bundle", "tb.new", "--yes")
        configured.command("jobs", "retry", 1)
    assert site.jobs()[1]["bundle"] == find_bundle(own_bundle("old", -5)).digest
