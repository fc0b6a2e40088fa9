"""Replay, with the real models. The record is altered where a test needs a past that differs."""

import copy
import csv
import json
import shutil
from datetime import date, timedelta

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models.bundle.folders import MANIFEST, open_bundle
from models.nn import precision
from tests.support.films import beside, chest, corrupt, film
from worker.audit import chain, hashing
from worker.db.tables import AuditRecord, Rerun
from worker.errors import InvalidRequestError
from worker.inference.pipeline import Pipeline
from worker.jobs.queue import leases
from worker.replay.comparison import compare
from worker.routing.defaults import DEFAULT_ROUTES


def verdicts(rows):
    return [row["verdict"] for row in rows]


def rewrite(site, change):
    """The last result's record, with its hash made to fit."""

    def statement(session):
        event = session.get(AuditRecord, site.events("result")[-1]["record"])
        change(body := json.loads(event.body))
        event.body = hashing.canonical(body)
        event.hash = chain.hash_of(event)

    site.tamper(statement)


@pytest.fixture
def candidate(reader, tmp_path):
    """The shipped classifier, but that it flags every hernia and no mass."""
    folder = shutil.copytree(reader.bundle.folder, tmp_path / "candidate")
    manifest = json.loads((folder / MANIFEST).read_text())
    for label in manifest["labels"]:
        label["threshold"] = {"hernia": 0.0, "mass": 1.0}.get(label["name"], label["threshold"])
    (folder / MANIFEST).write_text(json.dumps(manifest))
    return open_bundle(folder)


def test_every_kind_of_outcome_is_reproduced_and_audited_and_nothing_is_sent(site):
    site.process(first := film(), corrupt(), film(np.zeros((400, 400), np.uint16)), film(Modality="CT"))
    site.process(beside(first, chest(1.1)))
    jobs, files = site.jobs(), set(site.folder.root.glob("re*/**/*"))
    rows = site.replay()
    site.deliver()
    assert [(row["job"], row["status"], row["verdict"]) for row in rows] == [
        (job, status, "identical") for job, status in ((1, "done"), (2, "failed"), (3, "declined"), (5, "done"))
    ]
    assert rows[0]["findings"] == jobs[0]["findings"]
    assert (site.jobs(), set(site.folder.root.glob("re*/**/*"))) == (jobs, files)
    started, *replayed, ended = site.events()[-6:]
    assert (started["operator"], started["jobs"], verdicts(replayed)) == ("tester", 4, ["identical"] * 4)
    assert (ended["verdicts"]["identical"], site.problems()) == (4, [])


def test_each_condition_narrows_the_choice(site):
    site.process(first := film(AccessionNumber="A7"), corrupt())
    today, day = date.today(), timedelta(days=1)
    for selection, jobs in [
        ({"study_uid": first.StudyInstanceUID}, [1]),
        ({"accession": "A7"}, [1]),
        ({"status": "failed", "model": "chest"}, [2]),
        ({"since": today - day, "until": today}, [1, 2]),
    ]:
        assert [row["job"] for row in site.replayed(site.start_replay(**selection))] == jobs
    for selection in ({"since": today + 2 * day}, {"until": today - 2 * day}, {"model": "skin"}, {"accession": "B"}):
        with pytest.raises(InvalidRequestError, match="no finished job fits"):
            site.start_replay(**selection)
    assert '"A7"' not in json.dumps(site.events())


def test_a_bundle_that_an_upgrade_has_replaced_is_still_the_one_that_runs(make_site, candidate):
    site = make_site(routes=[{"name": "old", "model": str(candidate.folder)}])
    site.process(film())
    shutil.rmtree(candidate.folder)
    (row,) = site.replay()
    assert (row["verdict"], row["bundle"][1]["sha256"]) == ("identical", candidate.digest)


def test_a_candidate_shows_what_it_would_change_in_every_report(make_site, candidate, tmp_path):
    site = make_site()
    site.process(film(AccessionNumber="=1+<b>x</b>"))
    site.folder.keep_bundle(candidate)
    (row,) = site.replay(candidate.digest)
    flips = [(flip["label"], flip["recorded"]["flagged"], flip["replayed"]["flagged"]) for flip in row["flips"]]
    assert (row["verdict"], sorted(flips)) == ("different", [("hernia", None, True), ("mass", True, False)])
    status, said = site.command("replay", "--resume", 1, "--csv", tmp_path / "r.csv", "--html", tmp_path / "r.html")
    (line,) = csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines())
    page = (tmp_path / "r.html").read_text()
    assert (status, line["verdict"], line["accession"]) == (1, "different", "'=1+<b>x</b>")
    for report in (said, line["flipped_flags"], page):
        assert "mass: flagged at 0." in report
    assert "=1+&lt;b&gt;" in page
    assert not any(mark in page for mark in ("<b>", "http", "src=", "href="))


def test_a_stored_draft_is_checked_by_scoring_its_text(make_site):
    site = make_site(routes=[route for route in DEFAULT_ROUTES if route.model == "chest-report"])
    site.process(first := film(), beside(first, chest(0.6)))
    (row,) = site.replay()
    assert (row["verdict"], row["text"]) == ("identical", site.events("result")[0]["draft"])
    rewrite(site, lambda body: body.update(draft=body["draft"].replace("mass", "hernia")))
    assert verdicts(site.replay()) == ["different"]


def test_the_recorded_precision_is_used_where_the_hardware_has_it(make_site, monkeypatch):
    site = make_site(worker={"precision": "bfloat16"}, routes=[{"name": "small", "model": "colon.cbam"}])
    monkeypatch.setattr(precision, "native", lambda *_: True)
    site.process(film(np.random.default_rng(0).integers(0, 255, (96, 96, 3), np.uint8), 8, "RGB"))
    (same,) = site.replay()
    monkeypatch.setattr(precision, "native", lambda *_: False)
    (other,) = site.replay()
    assert (same["precision"], same["verdict"]) == (["bfloat16", "bfloat16"], "identical")
    assert (other["precision"], other["tolerance"]) == (["bfloat16", "float32"], 0.02)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda site: next(site.folder.root.glob("spool/*/*")).write_bytes(b"x"), "has changed since it was received"),
        (lambda site: shutil.rmtree(site.folder.root / "bundles"), "is not a bundle"),
        (
            lambda site: site.tamper("UPDATE audit_events SET at = '' WHERE kind = 'result'"),
            "record 3 has been changed",
        ),
        (lambda site: site.command("prune", "--older-than", 0, "--yes"), "pruned"),
        (lambda site: site.command("erase", "--patient-id", "PID-77413", "--yes"), "erased"),
    ],
)
def test_what_cannot_be_replayed_has_its_cause(make_site, spoil, cause):
    site = make_site()
    site.process(film())
    spoil(site)
    (row,) = site.replay()
    assert row["verdict"] == "not_replayable"
    assert cause in row["reason"]


def test_a_replay_waits_for_live_work_of_any_model_and_survives_its_workers(site):
    site.process(film(), film())
    number = site.start_replay()
    site.receive(film(Modality="SM", BodyPartExamined="COLON"))
    site.tick()
    site.runner.run_next()
    assert (site.statuses()[-1], verdicts(site.replayed(number))) == ("declined", [None, None])
    for _ in range(4):
        with site.database.write() as session:
            assert leases.claim(session, Rerun, "chest", 4, 30)[0].job_id == 1
        site.pass_time()
        site.tick()
    site.work()
    assert verdicts(site.replayed(number)) == ["not_replayable", "identical"]


def test_a_cancelled_replay_leaves_the_queue(site):
    site.process(film())
    site.start_replay()
    assert site.command("replay", "--cancel", 1)[0] == 0
    assert not site.runner.run_next()
    assert json.loads(site.command("replay", "--list", "--json")[1])["not_replayable"] == 1
    assert "@" in site.events("replay_ended")[0]["cancelled_by"]


def provenance(score, precision="float32", **more):
    image = {"sop_instance_uid": "1", "status": "done", "reason": None, "scores": {"mass": score}, **more}
    same = {"bundle": {}, "device": "cpu", "runtime": "torch", "software": {}, "thresholds": {"mass": 0.5}}
    return {"images": [image], "precision": precision, **same}


@given(st.integers(4700, 5300), st.integers(-300, 300), st.sampled_from([("float32", 20), ("bfloat16", 200)]))
def test_the_verdict_follows_the_tolerance_and_every_flip_is_listed_whatever_it_is(score, change, run):
    precision, tolerance = run
    verdict, found = compare(provenance(score / 1e4, precision), provenance((score + change) / 1e4))
    assert verdict == ("different" if abs(change) > tolerance else "within_tolerance" if change else "identical")
    assert len(found["flips"]) == ((score >= 5000) != (score + change >= 5000))


def test_an_image_that_is_no_longer_read_differs_and_loses_its_flag():
    verdict, found = compare(provenance(0.6), provenance(0.6, status="declined", reason="it is blank", scores={}))
    assert (verdict, found["flips"][0]["replayed"]["flagged"]) == ("different", None)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "identical"),
        ({"flagged_fields": 11}, "within_tolerance"),
        ({"flagged_fields": 90}, "different"),
        ({"regions": [{"corners_mm": [[5, 5]]}]}, "different"),
    ],
)
def test_a_slide_is_more_than_its_highest_score(change, verdict):
    then = provenance(0.9, slide={"read_fields": 500, "flagged_fields": 10, "regions": [{"corners_mm": [[1, 1]]}]})
    (now := copy.deepcopy(then))["images"][0]["slide"].update(change)
    assert compare(then, now)[0] == verdict


@pytest.mark.parametrize(
    ("now", "cause"),
    [
        ({"precision": "bfloat16"}, "precision was float32 and is bfloat16"),
        ({"software": {"cpu_instructions": "AVX2"}}, "cpu instructions was AVX512 and is AVX2"),
        ({"bundle": {"name": "other"}}, "another bundle ran"),
        ({}, "the bundle, device, precision and software are all as recorded, so the cause is not known"),
    ],
)
def test_a_difference_is_blamed_only_on_what_did_change(now, cause):
    then = provenance(0.6) | {"software": {"cpu_instructions": "AVX512"}}
    assert compare(then, then | {"images": provenance(0.601)["images"]} | now)[1]["causes"] == [cause]
    assert compare(then, then | now)[1]["causes"] == []


def test_a_long_job_computes_on_one_thread_so_a_replay_is_identical_with_any_number(make_site, monkeypatch):
    site, first, run, threads = make_site(routes=list(DEFAULT_ROUTES)), film(), Pipeline.run, []

    def counting(*arguments, **options):
        threads.append(torch.get_num_threads())
        return run(*arguments, **options)

    monkeypatch.setattr(Pipeline, "run", counting)
    torch.set_num_threads(4)
    try:
        site.process(first, *(beside(first, chest(1 + number / 20)) for number in range(1, 5)))
    finally:
        torch.set_num_threads(1)
    assert (verdicts(site.replay()), threads) == (["identical"] * 2, [1] * 4)
