"""The messages as other software reads them, the manual's samples of them, and `wetread check`."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import parse_qs

import hl7
import pytest
from hl7apy.parser import parse_message
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from pydicom import Dataset

from dicom_node.dataset.encoding import fill
from dicom_node.dataset.header import Header
from dicom_node.errors import PeerError
from dicom_node.results.document import from_json, to_json
from dicom_node.results.report import CodedTerm, Finding, ImageResult, Report
from tests.support.films import film, header_of
from tests.support.needs import ROOT
from tests.support.receivers import Ris, fhir_errors, field
from tests.support.reports import ALGORITHM, findings
from tests.support.servers import HOST, free_port
from worker.admin.preflight import checks
from worker.delivery.messages import formats
from worker.delivery.messages.content import Alert, ReportStatus
from worker.delivery.transports import probe
from worker.errors import UnavailableError
from worker.settings import Settings
from worker.settings.destinations import Destination
from worker.settings.loading import hand_over, take_over

HL7 = Destination(name="ris", hl7="ris.example.org:2575", receiving_application="RIS")
FHIR = Destination(name="ehr", fhir="https://ehr.example.org/fhir", patient_systems={"HOSP": "urn:oid:2.999.1"})
WEBHOOK = Destination(name="pager", webhook="https://pager.example.org/wetread", secret="made-up")
PNEUMOTHORAX = Finding("pneumothorax", CodedTerm("36118008", "Pneumothorax"), 0.91, 0.62, True, "", side="left")
CONTROL_ID = "5F0C2A917B3E4D68A1C4"


def alert_of(header=None, found=None, **more):
    """It passes through a result document, as in the daemon."""
    image = ImageResult(header or header_of(film()), "done", None, found or [*findings(), PNEUMOTHORAX])
    report = from_json(to_json(Report(ALGORITHM, [image], **more)))
    return Alert(CONTROL_ID, CONTROL_ID, 1, ReportStatus.PRELIMINARY, datetime.now(UTC), report)


def encoded(alert, destination):
    return formats.of(destination).encode(alert, destination).decode()


def observations(alert):
    """Of each finding: its code, its value, its abnormal flag and its status."""
    segments = hl7.parse(encoded(alert, HL7)).segments("OBX")
    return [(obx[3][0][0][0], obx[5][0][0][0], str(obx[8]), str(obx[11])) for obx in segments if str(obx[2]) == "CE"]


def test_hl7_has_each_assessed_finding_and_calls_none_normal():
    alert = alert_of()
    assert observations(alert) == [
        ("36118008", "FLAGGED", "AA", "P"),
        ("4147007", "FLAGGED", "A", "P"),
        ("60046008", "NOT_FLAGGED", "", "P"),
    ]
    withdrawal = replace(alert, status=ReportStatus.WITHDRAWN, earlier=[alert.report])
    assert {one[1:] for one in observations(withdrawal)} == {("WITHDRAWN", "", "W")}
    for one in (alert, withdrawal):
        assert parse_message(encoded(one, HL7).rstrip()).validate()


def test_a_flag_of_pruned_images_is_not_cleared():
    alert = alert_of(found=findings(0.1), pruned=1, pruned_flags=["effusion"])
    assert (observations(alert)[0], alert.priority) == (("60046008", "FLAGGED", "A", "P"), "asap")


def test_the_priority_follows_the_most_urgent_flag():
    mass = alert_of(found=findings())
    alerts = (alert_of(), replace(mass, asked_for=["mass"]), mass)
    assert [field(hl7.parse(encoded(one, HL7)), "TQ1", 9) for one in alerts] == ["S", "A", "R"]


def test_a_name_in_three_scripts_keeps_its_parts():
    name = "Yamada^Tarou^^Dr^Jr=山田^太郎=やまだ^たろう"
    header = header_of(film(SpecificCharacterSet=["", "ISO 2022 IR 87"], PatientName=name))
    message = hl7.parse(encoded(alert_of(header), HL7))
    assert str(message.segment("PID")[5]) == "Yamada^Tarou^^Jr^Dr^^^A~山田^太郎^^^^^^I~やまだ^たろう^^^^^^P"
    assert field(message, "MSH", 18) == "UNICODE UTF-8"


TEXT = st.text(
    '|^~&,$"#<>{}=FEH.br\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}\N{LINE SEPARATOR}éЖ山😀\\\r\x0b\x1c', max_size=8
)


@settings(max_examples=25)
@given(TEXT, TEXT, TEXT)
@example("\\F\\", "\\.br\\|", "\\X0D\\~A")
def test_whatever_a_header_holds_stays_text(family, patient_id, accession):
    family = re.sub(r"[=^\\]", "", family)  # In DICOM, these divide a name.
    tags = {"PatientName": f"A{family}z", "PatientID": f"1{patient_id}2", "AccessionNumber": f"3{accession}4"}
    header = Header(fill(Dataset(), StudyInstanceUID="1.2", IssuerOfPatientID="HOSP", **tags))
    alert, expected = alert_of(header, [PNEUMOTHORAX]), [header.text(keyword) for keyword in tags]

    message = hl7.parse(encoded(alert, HL7))
    assert [field(message, "PID", 5), field(message, "PID", 3), field(message, "OBR", 18)] == expected
    assert [str(segment[0]) for segment in message] == ["MSH", "PID", "OBR", "TQ1", *["OBX"] * 5]
    assert field(message, "OBR", 25) == "P"

    subject = json.loads(encoded(alert, FHIR))["entry"][0]["resource"]["subject"]
    (searched,) = parse_qs(subject["reference"].partition("?")[2])["identifier"]
    value = searched.removeprefix("urn:oid:2.999.1|")
    assert subject["identifier"]["value"] == re.sub(r"\\(.)", r"\1", value) == expected[1]
    assert not re.search(r"[,|$]", re.sub(r"\\.", "", value))


def test_fhir_is_valid_and_looks_a_patient_up_only_under_a_known_issuer():
    bare = dict.fromkeys(("PatientID", "PatientName", "AccessionNumber", "StudyDate", "PatientBirthDate", "PatientSex"))
    headers = [
        header_of(film(**tags)) for tags in ({"IssuerOfPatientID": "HOSP"}, {"IssuerOfPatientID": "OTHER"}, bare)
    ]
    bundles = [json.loads(encoded(alert_of(header), FHIR)) for header in headers]
    assert ["reference" in bundle["entry"][0]["resource"]["subject"] for bundle in bundles] == [True, False, False]
    assert field(hl7.parse(encoded(alert_of(headers[2]), HL7)), "PID", 1) == "1"

    broken = json.loads(json.dumps(bundles[0]).replace('"preliminary"', '"unverified"'))
    assert (fhir_errors(*bundles), bool(fhir_errors(broken))) == ([], True)


def samples():
    tags = {"PatientName": "Doe^Jane", "PatientID": "12345", "IssuerOfPatientID": "HOSP", "StudyDate": "20260301"}
    alert = alert_of(header_of(film(StudyInstanceUID="2.999.7", **tags)), [PNEUMOTHORAX, findings()[0]])
    created = datetime(2026, 3, 1, 10, 10, 30, tzinfo=UTC)
    algorithm = replace(ALGORITHM, name="chest.nih", title="Chest radiograph")
    report = replace(alert.report, algorithm=algorithm, stamp=replace(alert.report.stamp, created=created))
    alert = replace(alert, report=report, created=created)
    bundle = json.loads(encoded(alert, FHIR))
    del bundle["entry"][2:]
    return encoded(alert, HL7).replace("\r", "\n"), bundle, json.loads(encoded(alert, WEBHOOK))


def test_the_manuals_samples_are_what_is_sent():
    page = (ROOT / "docs/worklist.md").read_text()
    shown = [*re.findall(r"(?s)```hl7\n(.*?)```", page), *map(json.loads, re.findall(r"(?s)```json\n(.*?)```", page))]
    assert shown == list(samples())


def test_the_manuals_check_of_a_signature_works(web):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/worklist.md").read_text())
    exec(code, names := {})
    probe(WEBHOOK.model_copy(update={"webhook": web.webhook}), "WETREAD")
    (request,) = web.requests
    verdicts = [names["is_genuine"](request.body, request.headers, secret) for secret in (b"made-up", b"another")]
    assert (verdicts, json.loads(request.body)) == ([True, False], {"type": "test"})


def test_check_tries_each_kind_and_sends_no_result(make_site, ris, web):
    site = make_site(
        destinations=[
            {"name": "ris", "hl7": ris.address, "when_flagged": ["effusion", "mass"]},
            {"name": "ehr", "fhir": web.fhir},
            {"name": "pager", "webhook": web.webhook, "secret": "made-up"},
            {"name": "away", "hl7": f"{HOST}:{free_port()}"},
            {"name": "wrong", "fhir": web.webhook},
            {"name": "deaf", "hl7": ris.address, "when_flagged": "mass"},
        ],
        models={"chest": {"disabled_findings": ["mass"]}},
    )
    run = {name.removeprefix("destination "): check for name, check in checks(site.settings, None)}
    assert run["ris"]() == (
        f"{ris.address} accepts a connection, but the live models never flag mass, which when_flagged names"
    )
    assert run["ehr"]() == f"{web.fhir} is a FHIR 4.0.1 server"
    assert run["pager"]().endswith("accepts a signed test message")
    assert (ris.received, web.resources) == ([], {})
    web.answer = 401, {}
    for name, error in (("away", "cannot be reached"), ("pager", "HTTP 401"), ("deaf", "never flag mass")):
        with pytest.raises((PeerError, UnavailableError), match=error):
            run[name]()
    web.answer = None
    with pytest.raises(PeerError, match="is no FHIR R4 server"):
        run["wrong"]()


def test_hl7_over_tls_checks_both_ends(certificates):
    ours = {"certificate": certificates / "wetread.crt", "key": certificates / "wetread.key"}
    authority = {"ca": certificates / "hospital-ca.crt"}
    with Ris(certificates) as ris:
        good, *bad = (Destination(name="ris", hl7=ris.address, tls=tls) for tls in (ours | authority, ours, authority))
        assert probe(good, "WETREAD").endswith("over TLS")
        assert formats.of(good).send(good, encoded(alert_of(), good).encode()) == "AA"
        for destination, error in zip(bad, ("certificate verify failed", "our certificate"), strict=True):
            with pytest.raises(PeerError, match=error):
                probe(destination, "WETREAD")


def test_a_child_process_gets_the_secret_and_the_stored_settings_do_not(tmp_path):
    (path := tmp_path / "secret").write_text("from-a-file")
    hooks = [WEBHOOK, {"name": "other", "webhook": "https://other.example.org", "secret_file": path}]
    site_settings = Settings(destinations=hooks)
    child = take_over(hand_over(site_settings))
    assert [one.signing_key() for one in child.destinations] == [b"made-up", b"from-a-file"]
    assert not re.search("made-up|from-a-file", site_settings.model_dump_json())


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"hl7": "ris"}, "a host and a port"),
        ({"hl7": "mllp://ris:2575"}, "a host and a port"),
        ({"hl7": "ris:99999"}, "a host and a port"),
        ({"hl7": "ris:2575", "fhir": "https://ehr"}, "give either"),
        ({"hl7": "ris:2575", "objects": "text"}, "objects is for"),
        ({"hl7": "ris:2575", "when_flagged": []}, "at least 1"),
        ({"fhir": "http://ehr.example.org", "token": "t"}, "in the clear"),
        ({"webhook": "https://pager"}, "needs secret"),
        ({"folder": "out", "storage_commitment": True}, "storage_commitment is for"),
        ({"folder": "out", "max_age_days": 5}, "max_age_days is for"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, error):
    with pytest.raises(ValidationError, match=error):
        Destination(name="one", **keys)
