"""FHIR R4: a result as a DiagnosticReport with Observations, in one transaction (RESTful API, "batch/transaction").

Every resource is PUT under an ID that follows from the report's. So a repeat makes no copy, and a correction updates.
fhir.resources has no classes for R4 itself. What we use of its R4B classes is the same in R4.
"""

import hashlib
import json
import re
import uuid
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from fhir.resources.R4B.bundle import Bundle

from dicom_node import IMPLEMENTATION_UID
from dicom_node.errors import InterruptedStoreError, PeerError
from dicom_node.net.web.exchange import Exchange
from dicom_node.results.presentation.findings import finding_name
from worker.delivery.messages.content import Alert, Filing, FindingState, ReportStatus, Statement
from worker.delivery.messages.formats import web
from worker.settings.destinations import Destination

Resource = dict[str, Any]

_JSON = "application/fhir+json"
_OURS = f"urn:oid:{IMPLEMENTATION_UID}"
"""The system of our own codes and identifiers."""
_HL7 = "http://terminology.hl7.org/CodeSystem"
_SYSTEMS = {"SCT": "http://snomed.info/sct", "DCM": "http://dicom.nema.org/resources/ontology/DCM"}
_STATUSES = {
    ReportStatus.PRELIMINARY: "preliminary",
    ReportStatus.CORRECTED: "corrected",
    ReportStatus.WITHDRAWN: "entered-in-error",
}
_ISSUE_CODE = re.compile(r"[a-z]+(-[a-z]+){0,2}")


def encode(alert: Alert, destination: Destination) -> bytes:
    """The transaction Bundle, as JSON in UTF-8."""
    shared = {
        "status": _STATUSES[alert.status],
        "subject": _subject(alert.filing, destination),
        "basedOn": [_order(alert.filing)] if alert.filing.accession else None,
        "effectiveDateTime": alert.filing.day("StudyDate"),
        "issued": alert.created.isoformat(timespec="seconds"),
    }
    observations = [_entry(shared | _observation(alert, statement)) for statement in alert.statements]
    results = [{"reference": entry["fullUrl"]} for entry in observations]
    report = _entry(shared | _report(alert) | {"result": results or None})
    bundle = {
        "type": "transaction",
        "identifier": {"system": _OURS, "value": alert.control_id},
        "entry": [report, *observations],
    }
    return Bundle.model_validate(bundle).model_dump_json().encode()


def send(destination: Destination, content: bytes) -> str:
    """POST a transaction. It is delivered only if the answer confirms each of its resources."""
    headers = {"Content-Type": f"{_JSON}; charset=utf-8", "Accept": _JSON, "Prefer": "return=minimal"}
    exchange = web.request(destination, destination.address, headers, content)
    web.require_success(destination, exchange, _issue_of(exchange))
    with suppress(ValueError, LookupError, TypeError):
        answer = json.loads(exchange.answer)
        stored = [entry for entry in answer["entry"] if str(entry["response"]["status"]).startswith("2")]
        if answer["type"] == "transaction-response" and len(stored) == len(json.loads(content)["entry"]):
            return f"HTTP {exchange.status}"
    raise InterruptedStoreError(f"{web.server_of(destination)} did not confirm the transaction")


def probe(destination: Destination) -> str:
    """Ask for the server's FHIR version. That needs no password, so also make a search that matches nothing."""
    exchange = web.request(destination, f"{destination.address}/metadata?_summary=true", {"Accept": _JSON})
    web.require_success(destination, exchange)
    version = re.search(rb'"fhirVersion"\s*:\s*"(4\.\d+\.\d+)', exchange.answer)  # A long answer is cut short.
    if not version:
        raise PeerError(f"{destination.address} is no FHIR R4 server")
    exchange = web.request(destination, f"{destination.address}/DiagnosticReport?_id=wetread-check", {"Accept": _JSON})
    if exchange.status == HTTPStatus.UNAUTHORIZED:  # We may be allowed to write and not to search.
        web.require_success(destination, exchange)
    return f"{destination.address} is a FHIR {version[1].decode()} server"


def _issue_of(exchange: Exchange) -> str:
    """The code of an OperationOutcome's first issue, as the end of a sentence. Its words may name the patient."""
    with suppress(ValueError, LookupError, TypeError):
        if _ISSUE_CODE.fullmatch(code := json.loads(exchange.answer)["issue"][0]["code"]):
            return f" ({code})"
    return ""


def _entry(resource: Resource) -> Resource:
    path = f"{resource['resourceType']}/{resource['id']}"
    full_url = uuid.uuid5(uuid.NAMESPACE_URL, path).urn
    return {"fullUrl": full_url, "resource": resource, "request": {"method": "PUT", "url": path}}


def _report(alert: Alert) -> Resource:
    study = {"system": "urn:dicom:uid", "value": f"urn:oid:{alert.report.source.study_uid}"}
    code = _concept("http://loinc.org", "18748-4", "Diagnostic imaging study")
    return {
        "resourceType": "DiagnosticReport",
        "id": f"wetread-{alert.report_id}",
        "category": [_concept("http://hl7.org/fhir/request-priority", alert.priority.value)],
        "identifier": [{"system": _OURS, "value": alert.report_id}],
        "code": code | {"text": f"AI: {alert.algorithm.title} (unverified)"},
        "imagingStudy": [{"type": "ImagingStudy", "identifier": study}],
        "conclusion": "\n".join(alert.lines),
    }


def _observation(alert: Alert, statement: Statement) -> Resource:
    finding, state, algorithm = statement.finding, statement.state, alert.algorithm
    observation: Resource = {
        "resourceType": "Observation",
        "id": f"wetread-{alert.report_id}-{hashlib.sha256(finding.label.encode()).hexdigest()[:12]}",
        "category": [_concept(f"{_HL7}/observation-category", "imaging", "Imaging")],
        "code": _code(statement),
        "valueCodeableConcept": _concept(_OURS, state.name, state.value),
        "device": {"identifier": {"system": _OURS, "value": algorithm.digest}, "display": algorithm.name},
    }
    if flag := statement.abnormal_flag:
        observation["interpretation"] = [_concept(f"{_HL7}/v3-ObservationInterpretation", flag)]
    if statement.side:
        observation["bodySite"] = {"text": statement.side}
    if statement.scored:
        observation["component"] = [{"code": _concept(_OURS, "SCORE"), "valueQuantity": {"value": finding.score}}]
    if state == FindingState.WITHDRAWN:
        observation["status"] = _STATUSES[ReportStatus.WITHDRAWN]
    return observation


def _subject(filing: Filing, destination: Destination) -> Resource:
    """The patient, by identifier. We never create one.

    Only with a system from the settings is the server asked to find the patient. An ID alone could be another's.
    """
    subject: Resource = {"type": "Patient", "display": " ".join(filing.name.replace("^", " ").split()) or None}
    if not filing.patient_id:
        return subject
    entity, entity_type = filing.universal_issuer
    identifier: Resource = {"value": filing.patient_id}
    if issuer := filing.issuer or entity:
        identifier["assigner"] = {"display": issuer}
    if system := destination.patient_systems.get(issuer):
        identifier["system"] = system
        subject["reference"] = f"Patient?identifier={_search_value(system)}%7C{_search_value(filing.patient_id)}"
    elif entity_type == "ISO" and re.fullmatch(r"[\d.]+", entity):
        identifier["system"] = f"urn:oid:{entity}"
    return subject | {"identifier": identifier}


def _search_value(text: str) -> str:
    """Text as a search parameter (Search, "Escaping Search Parameters"). A comma would otherwise mean "or"."""
    return quote(re.sub(r"([\\,|$])", r"\\\1", text), safe="")


def _order(filing: Filing) -> Resource:
    accession = {"type": _concept(f"{_HL7}/v2-0203", "ACSN"), "value": filing.accession}
    return {"type": "ServiceRequest", "identifier": accession}


def _code(statement: Statement) -> Resource:
    concept = statement.finding.concept
    return _concept(_SYSTEMS.get(concept.scheme, _OURS), concept.code) | {"text": finding_name(statement.finding)}


def _concept(system: str, code: str, display: str | None = None) -> Resource:
    return {"coding": [{"system": system, "code": code, "display": display}]}
