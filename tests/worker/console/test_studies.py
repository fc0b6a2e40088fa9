"""Finding and showing studies, and the record of who saw them."""

import json
import logging
from datetime import date, datetime, timedelta
from io import BytesIO

from PIL import Image

from tests.support.console import client_of, with_thresholds
from tests.support.crowd import Crowd
from tests.support.films import NAME, PATIENT_ID, again, beside, chest, corrupt, film, rejection_note
from tests.support.recordings import frames, recording
from worker.console.rendering.words import REMEDIES
from worker.monitoring.health import ProblemKind


def found(client, **search):
    answer = client.get("/api/studies", params=search)
    assert answer.is_success, answer.text
    return [study["accession"] for study in answer.json()]


def test_each_status_finds_its_study_and_its_page_says_why(site):
    site.process(
        film(AccessionNumber="read", PatientID="100%"),
        corrupt(AccessionNumber="failed"),
        film(AccessionNumber="declined", PatientBirthDate="20200101"),
        film(AccessionNumber="unrouted", Modality="CT"),
        rejected := film(AccessionNumber="withdrawn"),
        mended := corrupt(AccessionNumber="former"),
    )
    site.process(rejection_note(rejected), again(mended, AccessionNumber="mended"))
    site.receive(film(AccessionNumber="undelivered"))
    site.work()
    site.receive(film(AccessionNumber="cancelled"))
    site.tick()
    site.command("jobs", "cancel", site.jobs()[-1]["job"])
    site.receive(film(AccessionNumber="queued"))
    site.tick()
    site.receive(film(AccessionNumber="receiving"))
    client = client_of(site, "reader")
    for status, words in {
        "failed": "No result from chest: the pixel",
        "declined": "No result from chest: the patient is under 18",
        "unrouted": "Modality CT",
        "withdrawn": "No result from chest: ",
        "undelivered": "folder: pending",
        "cancelled": "No result from chest: an operator cancelled it",
        "queued": "No result yet from chest: it waits for a worker",
        "receiving": "The study is still arriving",
    }.items():
        assert [one for one in found(client, status=status) if one != "withdrawn" or status == one] == [status]
        (study,) = client.get("/api/studies", params={"accession": status}).json()
        assert words in client.get(f"/studies/{study['number']}").text
    assert sorted(found(client, status="done", model="chest")) == ["mended", "read", "undelivered"]
    assert found(client, status="done", model="skin") == []
    assert found(client, accession="former") == found(client, text=mended.StudyInstanceUID) == ["mended"]
    assert found(client, patient_id=" 100% ") == found(client, text="100%") == ["read"]
    assert found(client, patient_id="1%") == found(client, text="' OR 1=1 --\0") == []
    assert len(found(client, since=date.today(), until=date.today())) == 10
    assert found(client, until=date.today() - timedelta(days=1)) == []
    for wrong in (
        {"since": "0001-01-01"},
        {"until": "9999-12-31"},
        {"status": "x"},
        {"acession": "x"},
        {"limit": 10**9},
    ):
        assert client.get("/api/studies", params=wrong).status_code == 422


def test_recent_urgent_flags_come_first_and_the_pages_hold_each_study_once(site):
    site.process(film(AccessionNumber="original"))
    Crowd(site, {1: 1}).add(400, days=6)
    client, listed, after = client_of(site, "reader"), [], 0
    while after is not None:
        answer = client.get("/api/studies", params={"limit": 7 if len(listed) < 40 else 150, "after": after})
        listed += answer.json()
        after = answer.headers.get("next-after")

    def place(study):
        (state,) = study["models"]
        day = datetime.fromisoformat(study["received_at"]).astimezone().date()
        recent = day >= date.today() - timedelta(days=3)
        urgencies = [flag["urgency"] for flag in state["flags"] if recent and not state["judged"]]
        return "critical" not in urgencies, not {"critical", "urgent"}.intersection(urgencies), -study["number"]

    assert sorted(study["number"] for study in listed) == list(range(1, 402))
    assert listed == sorted(listed, key=place)
    assert {place(study)[:2] for study in listed} == {(False, False), (True, False), (True, True)}
    with_edema = [
        one["accession"] for one in listed if "edema" in [flag["label"] for flag in one["models"][0]["flags"]]
    ]
    assert found(client, finding="edema") == with_edema != []
    trends = client.get("/api/trends").json()
    assert sum(period["studies"] for period in trends) == 401
    flagged = sum(period["models"].get("chest", {}).get("flagged", 0) for period in trends)
    assert (
        flagged
        == len(found(client, status="flagged", limit=500))
        == 401 - len(found(client, status="unflagged", limit=500))
    )


def test_each_view_is_audited_and_no_identifier_reaches_an_address_the_log_or_the_chain(site, caplog):
    site.process(image := film(), other := film(chest(0.8), PatientID="OTHER"))
    client, refresh = client_of(site, "auditor"), {"X-Refresh": "1"}
    caplog.set_level(logging.DEBUG, "worker")
    address = client.post("/studies", data={"text": PATIENT_ID}).headers["location"]
    assert PATIENT_ID in client.get(address).text
    assert client.get(address[:-9]).status_code == 422
    study = client.get(f"/api/studies/{image.StudyInstanceUID}").json()
    sha256 = study["pictures"][0]["sha256"]
    assert Image.open(BytesIO(client.get(f"/studies/1/images/{sha256}.jpg").content)).size == (460, 488)
    assert client.get(f"/studies/2/images/{sha256}.jpg").status_code == 404  # Its view would be recorded for another.
    for path in (address, "/studies/1", "/studies", "/studies"):
        client.get(path, headers=refresh)
    client.get("/studies/1")
    assert [(one["what"], one["study_uid"], one["operator"]) for one in site.events("viewed")] == [
        (what, image.StudyInstanceUID, "auditor-0 (token)") for what in ("search", "study", "images", "study")
    ]
    assert [set(one["study_uids"]) for one in site.events("listed")] == [
        {image.StudyInstanceUID, other.StudyInstanceUID}
    ]
    logged = [record.getMessage() for record in caplog.records if record.name.startswith("worker.console")]
    assert logged
    assert not any(secret in json.dumps([address, logged, site.events()]) for secret in (PATIENT_ID, NAME, "A100"))
    assert "auditor-0" in site.command("audit", "show", image.StudyInstanceUID)[1]


def test_a_pruned_study_keeps_its_result_and_an_erased_one_shows_nothing_of_its_patient(site):
    site.process(image := film(), b"no DICOM")
    client = client_of(site, "admin")
    verdict = {"model": "chest", "label": "mass", "present": True, "note": "Mrs Secret"}
    client.post(f"/api/studies/{image.StudyInstanceUID}/feedback", json=verdict)
    assert "could not be parsed" in client.get("/studies/2").text
    site.prune()
    page = client.get("/studies/1").text
    assert all(words in page for words in ("Zzyzx", "Mrs Secret", "removed by retention"))
    assert "Nothing is left to review" in client.get("/review").text
    site.command("erase", "--patient-id", PATIENT_ID, "--yes")
    pages = client.get("/studies/1").text + client.get("/studies").text
    assert "Erased patient" in pages
    assert not any(secret in pages for secret in ("Zzyzx", "Secret", PATIENT_ID, "A100"))
    assert not any(b"Secret" in path.read_bytes() for path in site.folder.root.glob("ledger.sqlite*"))
    assert site.problems() == []


def test_a_flag_of_a_pruned_image_still_shows_once_a_later_image_has_none(make_site, tmp_path):
    site = make_site()
    site.process(first := film())
    site.prune()
    site.restart(models={"chest": {"bundle": with_thresholds(tmp_path, "blind")}})
    site.process(beside(first, chest(0.8)))
    flagged = [{one["label"] for one in job["findings"] if one["flagged"]} for job in site.jobs()]
    (study,) = client_of(site, "reader").get("/api/studies").json()
    assert {flag["label"] for flag in study["models"][0]["flags"]} == flagged[0] != flagged[1] == set()


def test_a_recording_shows_the_picture_that_its_model_made(make_site):
    site = make_site(worker={"heat_maps": True})
    site.process(image := recording(frames("bleeding")[:8]))
    client = client_of(site, "reader")
    pictures = client.get(f"/api/studies/{image.StudyInstanceUID}").json()["pictures"]
    assert [one["caption"] for one in pictures][:1] == ["The picture that capsule made"]
    shown = Image.open(BytesIO(client.get(f"/studies/1/images/{pictures[0]['sha256']}.jpg").content))
    assert (shown.mode, shown.size) == ("RGB", (pictures[0]["columns"], pictures[0]["rows"]))


def test_every_kind_of_problem_has_a_remedy():
    assert set(REMEDIES) == set(ProblemKind)
