"""A webhook: a result as JSON, signed with HMAC-SHA256 (RFC 2104). It names no patient unless the settings ask."""

import hmac
import json
from typing import Any

from dicom_node.results.presentation.findings import finding_name
from worker.delivery.messages.content import Alert, FindingState, Statement
from worker.delivery.messages.formats import web
from worker.settings.destinations import Destination

SIGNATURE_HEADER = "X-Wetread-Signature"


def encode(alert: Alert, destination: Destination) -> bytes:
    """The message's JSON, in UTF-8."""
    body: dict[str, Any] = {
        "type": "result",
        "id": alert.control_id,
        "report_id": alert.report_id,
        "version": alert.version,
        "created": alert.created.isoformat(timespec="seconds"),
        "status": alert.status,
        "priority": alert.priority,
        "study_uid": alert.report.source.study_uid,
        "model": alert.algorithm.task,
        "bundle": {"name": alert.algorithm.name, "sha256": alert.algorithm.digest},
        "read": alert.report.status == "done",
        "flagged": [one.finding.label for one in alert.statements if one.state == FindingState.FLAGGED],
        "findings": [_finding(statement) for statement in alert.statements],
        "text": alert.lines,
    }
    if destination.identifiers:
        filing = alert.filing
        body["accession"] = filing.accession
        body["patient"] = {
            "id": filing.patient_id,
            "issuer": filing.issuer or filing.universal_issuer[0],
            "name": filing.name,
            "birth_date": filing.day("PatientBirthDate"),
        }
    return json.dumps(body, ensure_ascii=False).encode()


def send(destination: Destination, content: bytes) -> str:
    """POST a message with its signature. Any 2xx status accepts it."""
    signature = hmac.new(destination.signing_key(), content, "sha256").hexdigest()
    headers = {"Content-Type": "application/json", SIGNATURE_HEADER: f"sha256={signature}"}
    exchange = web.request(destination, str(destination.webhook), headers, content)
    web.require_success(destination, exchange)
    return f"HTTP {exchange.status}"


def probe(destination: Destination) -> str:
    """Send a signed message of the type `test`, which holds nothing else."""
    send(destination, json.dumps({"type": "test"}).encode())
    return f"{web.server_of(destination)} accepts a signed test message"


def _finding(statement: Statement) -> dict[str, Any]:
    finding = statement.finding
    return {
        "label": finding.label,
        "meaning": finding_name(finding),
        "code": finding.concept.code,
        "scheme": finding.concept.scheme,
        "state": statement.state.name.lower(),
        "side": statement.side,
        "score": finding.score if statement.scored else None,
        "threshold": finding.threshold if statement.scored else None,
    }
