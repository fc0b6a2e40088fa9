"""`default_routes`, `max_age_days`, `[models.NAME]`, and the record of why routes passed over a study."""

import json
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.bundle.folders import find_bundle
from tests.support.films import BIRTH_DATE, NAME, PATIENT_ID, beside, chest, film, header_of, saved
from tests.support.reloading import TB, Configured, json_lines, own_bundle
from tests.support.servers import free_port
from worker.admin import preflight
from worker.db.tables import Job
from worker.errors import SettingsError
from worker.intake.records import passed_over
from worker.jobs.queue import leases
from worker.routing.defaults import DEFAULT_ROUTES
from worker.routing.rules import Route
from worker.settings import Settings

URGENT = {"name": "chest", "model": "chest", "priority": 0, "tags": {"StationName": "ER*"}}


def days_ago(days):
    return f"{date.today() - timedelta(days=days):%Y%m%d}"


def tb(**more):
    return {"tb": {"bundle": own_bundle("old", -5), **more}}


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ({}, len(DEFAULT_ROUTES)),
        ({"default_routes": True}, len(DEFAULT_ROUTES)),
        ({"default_routes": False}, 0),
        ({"routes": [URGENT]}, 1),
        ({"routes": [URGENT], "default_routes": True}, len(DEFAULT_ROUTES) + 1),
    ],
)
def test_which_routes_are_in_force(keys, count):
    assert len(Settings(**keys).routes_in_force) == count


def test_the_sites_route_comes_first_and_a_default_of_its_name_stays():
    router = Settings(routes=[URGENT], default_routes=True).router(find_bundle)
    taken = [next(iter(router.decisions(header_of(film(StationName=name))).values())) for name in ("ER1", "WARD")]
    assert [(one.route, one.priority) for one in taken] == [("chest", 0), ("chest (default)", 5)]


def test_the_age_limit_holds_for_every_route_but_not_for_a_pull(make_site):
    routes = [TB[0] | {"name": "longer", "max_age_days": 30, "called_ae": "PRIORS"}, *TB]
    site = make_site(routes=routes, models=tb(), max_age_days=7)
    for day in (days_ago(7), None, days_ago(8)):
        site.process(film(StudyDate=day))
    site.process(film(StudyDate=days_ago(8)), called_ae="PRIORS")
    site.pull(film(StudyDate=days_ago(400)))
    site.process()
    assert site.statuses() == ["done", "done", "unrouted", "done", "done"]
    assert "the study is more than 7 days old" in site.command("audit", "show", site.jobs()[2]["study_uid"])[1]


def test_a_trial_reads_what_the_live_service_reads_behind_it_and_sends_nothing(make_site):
    site = make_site(routes=[TB[0] | {"tags": {"Modality": "CR"}}], models=tb())
    site.process(first := film())
    site.restart(models=tb(trials=[own_bundle("new", 5)]))
    site.process(beside(first, chest(1.2)), film(), film(Modality="CT"))
    results = site.events("result")[1:]
    assert [(bool(one["trial"]), len(one["images"])) for one in results] == [(0, 2), (0, 1), (1, 2), (1, 1)]
    assert {one["job"] for one in site.events("delivered")} == {1, *(one["job"] for one in results[:2])}
    assert {(job["model"], job["bundle"]) for job in site.jobs() if job["trial"]} == {
        ("tb", find_bundle(own_bundle("new", 5)).digest)
    }


def test_a_trials_jobs_share_no_batch_with_live_ones(make_site):
    site = make_site(routes=TB, models=tb(trials=[own_bundle("new", 5)]))
    for _ in range(3):
        site.receive(film())
    site.tick()
    with site.database.write() as session:
        batches = [leases.claim(session, Job, "tb", 8, 30, trial_batch_size=2) for _ in range(3)]
    assert [[bool(job.trial) for job in batch] for batch in batches] == [[False] * 3, [True] * 2, [True]]


def test_a_disabled_finding_is_in_no_result_and_replays_so(make_site, tmp_path):
    models = {"tb": {"bundle": own_bundle("wide", 5, labels=(("tuberculosis", 0.4), ("cavity", 0.4)))}}
    disabled = {"tb": models["tb"] | {"disabled_findings": ["cavity"]}}
    site = make_site(routes=TB, models=disabled)
    site.process(film())
    assert [finding["label"] for finding in site.jobs()[0]["findings"]] == ["tuberculosis"]
    assert ["cavity" in document.to_json().lower() for document in site.delivered()] == [False, False]
    (configured := Configured(site)).write(models=disabled, max_age_days=1)
    (read,) = json_lines(configured.command("read", saved(film(), tmp_path), "--model", "tb", "--json"))
    assert [finding["label"] for finding in read["findings"]] == ["tuberculosis"]
    site.restart(models=models)
    assert [row["verdict"] for row in site.replay()] == ["identical"]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({"chets": {"disabled_findings": "mass"}}, "models.chets: it needs a bundle"),
        ({"chest": {"disabled_findings": "Mass"}}, "there is no finding 'Mass'. There are: atelectasis"),
        ({"chest-report": {"disabled_findings": "mass"}}, r"put this in \[models.chest\]"),
        ({"skin": {"disabled_findings": "melanoma"}}, "leaves skin.* no finding"),
        ({"chest": {"trials": "skin"}}, "models.chest.trials: skin is a bundle for skin, not for chest"),
    ],
)
def test_a_mistake_in_a_models_table_is_named(models, message):
    with pytest.raises(SettingsError, match=message):
        Settings(models=models).router(find_bundle)


def test_check_warns_of_each_model_that_reads_nothing(make_site, monkeypatch):
    monkeypatch.setattr(preflight, "try_bundle", lambda *_: "not loaded")
    configured = Configured(make_site(routes=[]))

    def warned(**keys):
        configured.write(listener={"port": free_port()}, **keys)
        status, said = configured.command("check")
        assert status == 0
        return [line.split(":")[0].split()[-1] for line in said.splitlines() if line.startswith("WARNING")]

    assert warned(routes=[URGENT], models=tb()) == ["chest-report", "colon", "capsule", "skin", "tb"]
    assert warned(routes=[URGENT], default_routes=True) == []
    assert warned(default_routes=True, models=tb(trials=[own_bundle("old", -5)])) == ["tb"]


def test_the_reasons_are_recorded_once_for_objects_that_are_alike(make_site, database_url):
    site, first = (
        make_site(database_url=database_url, routes=DEFAULT_ROUTES),
        film(BodyPartExamined="KNEE", SeriesDescription="AP"),
    )
    others = [beside(first, BodyPartExamined="KNEE", SeriesDescription=f"view {number}") for number in range(3)]
    site.process(first, *others, beside(first, Modality="CT"))
    recorded = [record.get("passed_over") for record in site.events("received")]
    assert [bool(reasons) for reasons in recorded] == [True, False, False, False, True]
    assert sorted(name for names in recorded[0].values() for name in names) == sorted(r.name for r in DEFAULT_ROUTES)
    assert len(json.dumps(recorded[0])) < 1000
    with site.database.read() as session:
        reasons = passed_over.of_study(session, 1)
    assert reasons["the route does not take its BodyPartExamined KNEE"] == ["chest", "draft"]
    assert "chest" in reasons["the route does not take its Modality CT"]
    assert "BodyPartExamined KNEE" in site.command("audit", "show", "A100")[1]


@given(
    st.sampled_from(["PatientName", "PatientID", "PatientBirthDate", "StudyDescription", "BodyPartExamined"]),
    st.sampled_from(["tags", "unless", "missing"]),
    st.sampled_from(["*", f"{PATIENT_ID}x", f"{NAME}x"]),
)
def test_no_recorded_reason_names_the_patient(keyword, key, pattern):
    route = Route(name="r", model="chest", **{key: keyword if key == "missing" else {keyword: pattern}})
    if objection := route.objection(header_of(film(StudyDescription=NAME, BodyPartExamined=PATIENT_ID))):
        assert keyword in objection.recorded
        assert [word for word in (*NAME.split("^"), PATIENT_ID, BIRTH_DATE) if word in objection.recorded] == []
