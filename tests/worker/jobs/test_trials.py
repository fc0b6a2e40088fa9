"""A silent trial beside the live service: neither replaces, suppresses or feeds the other."""

import json
import re
import shutil
import tomllib
from itertools import permutations

import pytest

from tests.support.films import beside, chest, film, saved
from tests.support.needs import ROOT
from tests.support.reports import groups_of, predecessors
from worker.errors import ConflictError
from worker.monitoring.activity import Activity

LIVE, DRAFT = {"name": "live", "model": "chest"}, {"name": "draft", "model": "chest-report"}
TITLES = ("WETREAD", "WETREAD_TRIAL")


@pytest.fixture
def candidate(altered):
    return altered(mass=0.0)


@pytest.fixture
def trial(candidate):
    """The manual's route."""
    examples = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/settings.md").read_text())
    routes = (route for example in examples for route in tomllib.loads(example).get("routes", ()))
    return next(route for route in routes if route["name"] == "silent trial") | {"model": candidate}


def results_of(site):
    return sorted((job["model"], job["trial"]) for job in site.jobs() if job["status"] == "done")


def assert_only_live_results_left(site, reader, count):
    documents = site.delivered()
    assert [reader.bundle.digest in document.to_json() for document in documents] == [True] * count
    assert [predecessors(document) for document in documents] == [set()] * count


@pytest.mark.parametrize("titles", list(permutations(TITLES)))
@pytest.mark.parametrize("trial_first", [True, False])
@pytest.mark.parametrize("pause", ["process", "work", "none"])
def test_both_run_and_only_the_live_one_is_sent(make_site, trial, reader, titles, trial_first, pause):
    routes = [LIVE | {"called_ae": "WETREAD"}, trial]
    site, image = make_site(routes=[*routes[:: -1 if trial_first else 1], DRAFT]), film()
    for title in titles:
        site.receive(image, title)
        getattr(site, pause, lambda: None)()
    site.process()
    assert results_of(site) == [("chest", False), ("chest", True), ("chest-report", False)]
    assert_only_live_results_left(site, reader, 3)
    assert {row["verdict"] for row in site.replay()} == {"identical"}


@pytest.mark.parametrize("trial_first", [True, False])
def test_an_image_that_fits_both_routes_is_read_by_both(make_site, database_url, trial, reader, trial_first):
    site = make_site(database_url=database_url, routes=[LIVE, trial][:: -1 if trial_first else 1])
    site.process(film(), called_ae="WETREAD_TRIAL")
    assert [bool(record["trial"]) for record in site.events("result")] == [False, True]
    assert_only_live_results_left(site, reader, 2)
    with site.database.read() as session:
        (activity := Activity(0)).catch_up(session)
    assert activity.assessed["chest", "mass"] == 1


def test_an_image_that_only_the_trial_gets_stays_out_of_the_live_result(make_site, trial):
    site, first = make_site(routes=[trial, LIVE | {"called_ae": "WETREAD"}]), film()
    site.receive(beside(first, chest(1.1)), "WETREAD_TRIAL")
    site.process(first)
    assert {group[0] for group in groups_of(site.delivered()[1])} == {first.SOPInstanceUID}


def test_with_no_live_route_a_draft_is_not_held_to_the_candidate(make_site, trial, reader):
    site = make_site(routes=[trial, DRAFT])
    site.process(film(), called_ae="WETREAD_TRIAL")
    assert_only_live_results_left(site, reader, 1)


def test_two_trials_and_one_of_the_live_bundle_each_have_a_result(make_site, trial, reader, tmp_path):
    twin = trial | {"name": "twin", "model": str(shutil.copytree(reader.bundle.folder, tmp_path / "twin"))}
    site = make_site(routes=[twin, trial, LIVE])
    site.process(film(), called_ae="WETREAD_TRIAL")
    assert results_of(site) == [("chest", False), ("chest", True), ("chest", True)]
    assert_only_live_results_left(site, reader, 2)


def test_the_shipped_bundle_can_be_tried_beside_a_sites_own(make_site, trial, candidate, readers):
    site = make_site(routes=[trial | {"model": "chest"}, LIVE | {"model": candidate}, DRAFT])
    site.process(film(), called_ae="WETREAD_TRIAL")
    assert_only_live_results_left(site, readers(candidate), 3)


def test_no_command_sends_a_trials_result(make_site, trial, tmp_path):
    site = make_site(routes=[trial])
    site.process(film(), called_ae="WETREAD_TRIAL")
    with pytest.raises(ConflictError, match="nothing of a trial leaves"):
        site.command("resend", 1, "--destination", "folder")
    assert "TRIAL" in site.command("jobs")[1]
    config = tmp_path / "wetread.toml"
    config.write_text(f'routes = [{{ name = "trial", model = "{trial["model"]}", destinations = [] }}]')
    said = site.command("read", saved(film(), tmp_path), "--config", config, "--out", tmp_path / "out", "--json")[1]
    assert [json.loads(said)[key] for key in ("status", "trial", "files")] == ["done", True, []]


def test_a_cancelled_live_job_can_be_retried_after_the_trials(make_site, trial):
    site = make_site(routes=[LIVE, trial])
    site.receive(film(), "WETREAD_TRIAL")
    site.scheduler.tick()
    site.command("jobs", "cancel", 1)
    site.work()
    site.command("jobs", "retry", 1)
    site.process()
    assert len(site.delivered()) == 2


def test_a_route_that_only_records_does_not_keep_the_result_from_one_that_sends(make_site):
    quiet = {"name": "quiet", "model": "chest", "called_ae": "QUIET", "priority": 0, "destinations": []}
    site, first = make_site(routes=[quiet, LIVE]), film()
    for image, title in ((beside(first, chest(1.1)), "QUIET"), (first, "WETREAD"), (first, "QUIET")):
        site.receive(image, title)
    site.process()
    assert len(site.delivered()) == 2
