"""Which messages reach a worklist, and in which order."""

import hmac
import json
import subprocess
import sys
from datetime import date, timedelta

import pytest
from pydicom import dcmread

from dicom_node.net import deadlines
from tests.support import films
from tests.support.films import BIRTH_DATE, NAME, PATIENT_ID, chest, rejection_note
from tests.support.receivers import ack, fhir_errors, field
from tests.support.servers import HOST, free_port, wait_for
from worker.admin.retention import RetentionService
from worker.delivery.outbox import MAX_REFUSALS
from worker.errors import SettingsError
from worker.intake.reloading.in_force import Configuration
from worker.processes.daemon.delivering import delivering
from worker.settings.destinations import Destination


def dated(days_ago=0):
    return {"StudyDate": f"{date.today() - timedelta(days_ago):%Y%m%d}"}


def film(**tags):
    return films.film(**dated() | tags)


def again(other, pixels=None, **tags):
    return films.again(other, pixels, **dated() | tags)


def told(messages):
    """Each message's patient, status, and flags. A withdrawal has the status W."""
    return [
        (
            field(message, "PID", 3),
            "W" if "WITHDRAWN: disregard" in str(message) else field(message, "OBR", 25),
            [str(obx[3][0][1]) for obx in message.segments("OBX") if str(obx[8])],
        )
        for message in messages
    ]


def retry(site):
    site.pass_time()
    site.deliver()


FLAG = ["Pneumothorax"]


def test_a_study_is_told_corrected_and_withdrawn_under_one_report(alerting, ris, database_url):
    site = alerting(database_url=database_url)
    site.process(film(PatientID="UNFLAGGED"), called_ae="QUIET")
    site.process(first := film())
    site.process(second := again(first, chest(1.1)), called_ae="QUIET")
    site.process(rejection_note(second))
    assert told(ris.accepted) == [(PATIENT_ID, "P", FLAG), (PATIENT_ID, "C", []), (PATIENT_ID, "W", [])]
    assert len({field(message, "OBR", 3) for message in ris.accepted}) == 1
    control_ids = [field(message, "MSH", 10) for message in ris.accepted]
    assert control_ids == [event["sop_instance_uid"] for event in site.events("delivered")]
    assert (len(set(control_ids)), site.problems()) == (3, [])


def test_the_wrong_patient_is_corrected_before_the_right_one_is_told(alerting, ris):
    site = alerting()
    site.process(wrong := film(PatientID="WRONG"))
    ris.stop()
    site.process(again(wrong, PatientID="RIGHT"))
    ris.start()
    retry(site)
    assert told(ris.accepted) == [("WRONG", "P", FLAG), ("WRONG", "W", []), ("RIGHT", "P", FLAG)]
    first, withdrawal, right = (field(message, "OBR", 3) for message in ris.accepted)
    assert first == withdrawal != right


def test_a_withdrawal_that_is_refused_does_not_hold_up_the_right_patient(alerting, ris):
    site = alerting()
    site.process(wrong := film(PatientID="WRONG"))
    ris.answer = lambda message: ack(message, "AE" if field(message, "PID", 3) == "WRONG" else "AA")
    site.process(again(wrong, PatientID="RIGHT"))
    assert told(ris.accepted)[1:] == [("RIGHT", "P", FLAG)]
    for _ in range(MAX_REFUSALS):
        retry(site)
    assert len(site.events("parked")) == 1
    ris.answer = ack
    assert site.command("resend", "--parked")[0] == 0
    site.deliver()
    assert told(ris.accepted)[2:] == [("WRONG", "W", [])]


def test_a_refused_withdrawal_never_follows_the_correction_that_came_after_it(alerting, ris):
    site = alerting()
    site.process(first := film(), second := films.beside(first, chest(1.1), **dated()))
    ris.answer = lambda message: ack(message, "AR" if told([message])[0][1] == "W" else "AA")
    site.process(rejection_note(second))
    ris.answer = ack
    retry(site)
    assert told(ris.accepted) == [(PATIENT_ID, "P", FLAG), (PATIENT_ID, "C", FLAG)]
    assert site.events("cancelled")[-1]["reason"] == "a later message has corrected it"


def test_a_corrected_accession_number_takes_the_flag_from_the_old_order(alerting, ris):
    site = alerting()
    site.process(first := film(AccessionNumber="OLD"))
    site.process(again(first, AccessionNumber="NEW"))
    assert [status for _, status, _ in told(ris.accepted)] == ["P", "W", "P"]
    assert [field(message, "OBR", 18) for message in ris.accepted] == ["OLD", "OLD", "NEW"]


@pytest.mark.parametrize(("answer", "corrected"), [(lambda one: ack(one, "AR"), False), (lambda _: b"", True)])
def test_only_a_message_that_may_have_arrived_is_corrected(alerting, ris, answer, corrected):
    site, ris.answer = alerting(), answer
    site.process(first := film())
    ris.answer = ack
    site.process(again(first, chest(1.1)), called_ae="QUIET")
    retry(site)
    assert told(ris.accepted) == [(PATIENT_ID, "C", [])] * corrected
    assert [job["undelivered"] for job in site.jobs()] == [0, 0]


def test_nothing_goes_to_the_wrong_patient_if_the_receiver_was_down_meanwhile(alerting, ris):
    site = alerting()
    ris.stop()
    site.process(wrong := film(PatientID="WRONG"))
    site.process(again(wrong, PatientID="RIGHT"))
    ris.start()
    retry(site)
    assert told(ris.accepted) == [("RIGHT", "P", FLAG)]


def test_a_second_sender_does_not_send_a_correction_while_its_message_is_on_its_way(alerting, ris, database_url):
    site, first = alerting(database_url=database_url), film()

    def answer(message):
        if len(ris.received) == 1:
            site.receive(again(first, chest(1.1)), "QUIET")
            site.work()
            retry(site)
        return ack(message)

    ris.answer = answer
    site.process(first)
    assert told(ris.accepted) == [(PATIENT_ID, "P", FLAG), (PATIENT_ID, "C", [])]


def test_only_an_accepting_ack_with_our_control_id_counts_and_every_retry_is_the_same(alerting, ris, monkeypatch):
    site = alerting()
    site.receive(film())
    site.work()
    for answer, error in (
        (lambda one: ack(one, "AE", more=f"|No {NAME}\rERR|||204^{PATIENT_ID}|E"), "answered with AE, error 204"),
        (lambda one: ack(one, control_id="ANOTHER"), "did not acknowledge"),
        (lambda one: ack(one, "OK"), "no known acknowledgment code"),
        (lambda _: b"HTTP/1.1 200 OK\r\n\r\n", "did not acknowledge"),
        (lambda _: None, "did not acknowledge"),
    ):
        ris.answer = answer
        monkeypatch.setattr(deadlines, "ANSWER_SECONDS", 1 if error == "did not acknowledge" else 60)
        retry(site)
        assert error in site.jobs()[0]["delivery_error"]
    monkeypatch.undo()
    ris.answer = lambda one: ack(one, "AE", "ANOTHER") + ack(one, "CA").replace(b"\rMSA", b"\r\nMSA")
    retry(site)
    assert [event["answer"] for event in site.events("delivered")] == ["CA"]
    assert (len(ris.received), len(set(ris.received))) == (6, 1)
    assert not any(secret in json.dumps(site.events()) for secret in ("Zzyzx", PATIENT_ID, BIRTH_DATE))


def test_an_old_study_raises_no_alert_but_an_alert_is_corrected_at_any_age(alerting, ris):
    site = alerting()
    site.process(film(PatientID="OLD", **dated(3)), film(PatientID="UNDATED", StudyDate=None))
    site.process(recent := film(PatientID="RECENT", **dated(2)))
    site.restart(destinations=[{"name": "ris", "hl7": ris.address, "max_age_days": 0}])
    site.process(again(recent, chest(1.1), PatientID="RECENT", **dated(2)))
    assert told(ris.accepted) == [("UNDATED", "P", FLAG), ("RECENT", "P", FLAG), ("RECENT", "C", FLAG)]
    assert [one["reason"] for one in site.events("cancelled")] == [
        "the study is more than 2 day(s) old, and raises no alert"
    ]


def test_a_flag_overtakes_messages_that_flag_nothing(alerting, ris):
    site = alerting({"name": "ris", "hl7": ris.address})
    for patient, title in (("QUIET", "QUIET"), ("FLAGGED", "WETREAD")):
        site.receive(film(PatientID=patient), title)
        site.work()
    site.deliver()
    assert told(ris.accepted) == [("FLAGGED", "P", FLAG), ("QUIET", "P", [])]


def test_an_unsent_flag_is_not_lost_when_its_image_is_pruned_and_another_comes(alerting, ris):
    site = alerting()
    site.receive(first := film())
    site.work()
    site.prune()
    site.process(films.beside(first, chest(1.1), **dated()), called_ae="QUIET")
    assert told(ris.accepted) == [(PATIENT_ID, "P", FLAG)]


def test_the_daemons_senders_follow_a_reload(alerting, ris):
    site = alerting({"name": "ris", "hl7": f"{HOST}:{free_port()}"})
    site.receive(film())
    site.work()
    moved = site.settings.model_copy(update={"destinations": (Destination(name="ris", hl7=ris.address),)})
    with delivering(site.in_force, site.journal):
        wait_for(lambda: site.events("undelivered"))
        site.in_force.change(Configuration.of(moved))
        assert told(wait_for(lambda: ris.accepted)) == [(PATIENT_ID, "P", FLAG)]


def test_a_draft_and_a_trial_raise_no_second_alert(alerting, altered, ris):
    trial = {"name": "trial", "model": altered(nodule=0.0001), "destinations": []}
    site = alerting({"name": "ris", "hl7": ris.address}, more_routes=[trial, {"name": "d", "model": "chest-report"}])
    site.process(image := film())
    assert sorted(site.statuses()) == ["done"] * 3
    site.process(rejection_note(image))
    assert told(ris.accepted) == [(PATIENT_ID, "P", FLAG), (PATIENT_ID, "W", [])]


def test_a_draft_with_no_classifier_beside_it_raises_the_alert(make_site, ris):
    site = make_site(
        destinations=[{"name": "ris", "hl7": ris.address}], routes=[{"name": "d", "model": "chest-report"}]
    )
    site.process(film())
    assert [field(message, "OBR", 4) for message in ris.accepted] == ["chest"]


def test_when_flagged_limits_a_folder_which_still_gets_corrections(alerting, tmp_path):
    site = alerting(
        {"name": "some", "folder": tmp_path / "some", "when_flagged": ["mass", "pneumothorax"], "objects": "text"},
        {"name": "any", "folder": tmp_path / "any", "when_flagged": "*", "objects": "text"},
        {"name": "none", "folder": tmp_path / "none", "when_flagged": "mass"},
    )
    site.process(film(PatientID="UNFLAGGED"), called_ae="QUIET")
    site.process(first := film())
    site.process(again(first, chest(1.1)), called_ae="QUIET")
    got = {name: [dcmread(path).PatientID for path in tmp_path.glob(f"{name}/*")] for name in ("some", "any", "none")}
    assert got == {"some": [PATIENT_ID] * 2, "any": [PATIENT_ID] * 2, "none": []}


def test_a_misspelt_finding_is_refused(alerting, ris):
    with pytest.raises(SettingsError, match=r"waits for 'pneumothorx'.* pneumothorax"):
        alerting({"name": "ris", "hl7": ris.address, "when_flagged": ["mass", "pneumothorx"]})


def test_verify_accounts_for_stored_messages_and_erase_removes_them(alerting, ris):
    site = alerting()
    site.process(film())
    path = site.folder.report(site.events("composed")[0]["sha256"])
    assert path.read_bytes() == ris.received[0]
    path.unlink()
    assert [problem.partition(": ")[2] for problem in site.problems()] == [f"the message {path} is missing"]
    path.write_bytes(ris.received[0])
    removal = site.service(RetentionService).erase_patient(PATIENT_ID, None, dry_run=False)
    assert removal.elsewhere == {"ris": [field(ris.accepted[0], "MSH", 10)]}
    assert (path.exists(), site.problems()) == (False, [])


def test_a_changed_result_document_is_never_told(alerting, ris):
    site = alerting()
    site.receive(film())
    site.work()
    (path,) = site.folder.root.glob("documents/*/*")
    path.write_bytes(path.read_bytes().replace(PATIENT_ID.encode(), b"ANOTHER"))
    site.deliver()
    assert (ris.received, site.jobs()[0]["parked"]) == ([], 1)


def test_what_waits_is_parked_if_its_destination_becomes_another_kind(alerting, tmp_path):
    site = alerting()
    site.receive(film())
    site.work()
    site.restart(destinations=[{"name": "ris", "folder": tmp_path / "out"}])
    site.deliver()
    assert "another kind of destination" in site.events("parked")[0]["reason"]


def test_a_fhir_server_keeps_one_report_through_repeats_and_corrections(alerting, web):
    site = alerting({"name": "ehr", "fhir": web.fhir, "token": "t0ken", "patient_systems": {"": "urn:oid:1.2.3"}})

    def statuses():
        return {(one["resourceType"], one["status"]) for one in web.resources.values()}

    web.answer = 200, {"resourceType": "Bundle", "type": "transaction-response", "entry": []}
    site.process(first := film())
    assert "did not confirm" in site.jobs()[0]["delivery_error"]
    web.answer = 412, {"issue": [{"code": "multiple-matches", "diagnostics": PATIENT_ID}]}
    retry(site)
    assert site.jobs()[0]["delivery_error"].endswith("HTTP 412 (multiple-matches)")
    web.answer = None
    retry(site)
    assert len({request.body for request in web.requests}) == 1
    assert web.requests[0].headers["Authorization"] == "Bearer t0ken"
    assert statuses() == {("DiagnosticReport", "preliminary"), ("Observation", "preliminary")}
    paths = set(web.resources)

    site.process(blank := again(first, chest() * 0))
    assert statuses() == {("DiagnosticReport", "corrected"), ("Observation", "entered-in-error")}
    site.process(rejection_note(blank))
    assert statuses() == {("DiagnosticReport", "entered-in-error"), ("Observation", "entered-in-error")}
    assert (set(web.resources), fhir_errors(*web.bodies("/fhir"))) == (paths, [])


def test_a_webhook_is_signed_and_names_no_patient_unless_asked(alerting, web, tmp_path):
    (secret := tmp_path / "secret").write_text("first\n")
    hooks = [
        {"name": "plain", "webhook": web.webhook},
        {"name": "named", "webhook": f"{web.webhook}2", "identifiers": 1},
    ]
    site = alerting(*(hook | {"secret_file": secret} for hook in hooks))
    secret.write_text("rotated\n")
    web.answer = 401, {}
    site.process(film())
    assert site.jobs()[0]["delivery_error"] == f"{web.webhook.removesuffix('/hook/SECRET')} answered with HTTP 401"
    web.answer = None
    retry(site)
    plain, named = web.requests[-2:]
    for request in (plain, named):
        signature = hmac.new(b"rotated", request.body, "sha256").hexdigest()
        assert request.headers["X-Wetread-Signature"] == f"sha256={signature}"
    identifiers = (NAME, PATIENT_ID, "1951-11-13", '"A100"')
    assert [(one in plain.body.decode(), one in named.body.decode()) for one in identifiers] == [(False, True)] * 4
    assert json.loads(plain.body)["flagged"] == ["pneumothorax"]


def test_the_daemon_loads_no_library_of_messages_until_it_needs_one():
    code = "import sys, worker.processes.daemon, worker.admin.preflight; print({'hl7apy', 'fhir'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
