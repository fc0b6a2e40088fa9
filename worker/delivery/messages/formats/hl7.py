"""HL7 v2.5.1: a result as an ORU^R01 message (chapter 7), which an ACK in original mode accepts (chapter 2)."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from itertools import count

from hl7apy.core import Message, Segment

from dicom_node.dataset.header import printable
from dicom_node.errors import InterruptedStoreError, RefusedError
from dicom_node.results.objects.templates import PRIVATE_SCHEME
from dicom_node.results.presentation.findings import finding_name
from worker.delivery.messages.content import Alert, Filing, FindingState, MessagePriority, ReportStatus, Statement
from worker.delivery.messages.formats.mllp import MllpPeer
from worker.settings.destinations import Destination

_VERSION = "2.5.1"
_TIME = "%Y%m%d%H%M%S%z"
_ESCAPES = str.maketrans({"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\"})
"""hl7apy's own escaping would leave a sequence such as `\\F\\` in a name, which the receiver then reads as a `|`."""
_NULL = '""'
"""As a whole value, this tells the receiver to delete what it has."""
_PRIORITIES = {MessagePriority.STAT: "S", MessagePriority.ASAP: "A", MessagePriority.ROUTINE: "R"}
"""Table 0485."""
_ACCEPTED, _REFUSED = ("AA", "CA"), ("AE", "AR", "CE", "CR")
"""Table 0008."""


def encode(alert: Alert, destination: Destination) -> bytes:
    """The ORU^R01 message, in UTF-8."""
    message = Message("ORU_R01", version=_VERSION)
    _fill(
        message.msh,
        msh_3="WETREAD",
        msh_4=_joined(*destination.sending_facility.split("^")),
        msh_5=_joined(*destination.receiving_application.split("^")),
        msh_6=_joined(*destination.receiving_facility.split("^")),
        msh_7=alert.created.strftime(_TIME),
        msh_9="ORU^R01^ORU_R01",
        msh_10=alert.control_id,
        msh_11="P",
        msh_18="UNICODE UTF-8",
    )
    patient, request, timing = (Segment(name, version=_VERSION) for name in ("PID", "OBR", "TQ1"))
    _fill_patient(patient, alert.filing)
    _fill_request(request, alert)
    _fill(timing, tq1_1="1", tq1_9=_PRIORITIES[alert.priority])
    segments = [*(one.to_er7() for one in (message, patient, request, timing)), *_observations(alert)]
    return "".join(f"{segment}\r" for segment in segments).encode()


def send(destination: Destination, content: bytes) -> str:
    """Send a message. It is delivered only on an accepting ACK that names its control ID."""
    peer, control_id = _peer(destination), _fields(content, "MSH")[9]
    with closing(peer.exchange(content)) as answers:
        answer = next(answer for answer in answers if _fields(answer, "MSA")[2] == control_id)
    code = _fields(answer, "MSA")[1]
    if code in _ACCEPTED:
        return code
    if code not in _REFUSED:
        raise InterruptedStoreError(f"{peer.address} answered with no known acknowledgment code")
    # Only the number of table 0357 is kept. The ACK's words may name the patient.
    number = re.match(r"\d{1,3}\b", _fields(answer, "ERR")[3])
    raise RefusedError(f"{peer.address} answered with {code}{f', error {number[0]}' if number else ''}")


def probe(destination: Destination) -> str:
    """Connect, and send nothing. HL7 v2 has no message that every receiver would ignore."""
    (peer := _peer(destination)).probe()
    return f"{peer.address} accepts a connection{' over TLS' if peer.tls else ''}"


def _peer(destination: Destination) -> MllpPeer:
    return MllpPeer(str(destination.hl7), destination.tls_context())


def _fields(message: bytes, name: str) -> list[str]:
    """The fields of a message's first segment of this name, with empty ones after them.

    It reads an ACK of any version and character set, and with any line ends, which hl7apy's parser would refuse.
    """
    segments = (line.strip() for line in re.split("[\r\n]", message.decode("latin-1")))
    segment = next((line for line in segments if line.startswith(name) and line != name), f"{name}|")
    return [*(field.strip() for field in segment.split(segment[3])), *[""] * 3]


def _fill_patient(pid: Segment, filing: Filing) -> None:
    issuer = _joined(filing.issuer, *filing.universal_issuer, separator="&")
    identifier = _joined(filing.patient_id)
    _fill(pid, pid_1="1", pid_3=f"{identifier}^^^{issuer}".rstrip("^") if identifier else "")
    # DICOM has the prefix before the suffix, and HL7 after it. Its three groups are those of table 4000.
    groups = filing.name.split("=")
    for group, representation in zip(groups, "AIP", strict=False):
        family, given, middle, prefix, suffix, *_ = [*group.split("^"), *[""] * 4]
        if _joined(*(parts := (family, given, middle, suffix, prefix))):
            pid.add_field("PID_5").value = _joined(*parts, "", "", representation if len(groups) > 1 else "")
    _fill(pid, pid_7=filing.valid("PatientBirthDate"), pid_8=filing.valid("PatientSex"))


def _fill_request(obr: Segment, alert: Alert) -> None:
    """The filler order number is our own, so the result cannot take the place of the radiologist's report."""
    filing, day = alert.filing, alert.filing.valid("StudyDate")
    _fill(
        obr,
        obr_1="1",
        obr_2=_joined(filing.accession),
        obr_3=alert.report_id,
        obr_4=_joined(alert.algorithm.task, f"AI: {alert.algorithm.title} (unverified)", PRIVATE_SCHEME),
        obr_7=day + filing.valid("StudyTime")[:6] if day else "",
        obr_18=_joined(filing.accession),
        obr_22=alert.created.strftime(_TIME),
        obr_24="IMG",
        obr_25=_status(alert),
        obr_27=f"^^^^^{_PRIORITIES[alert.priority]}",
    )


def _observations(alert: Alert) -> Iterator[str]:
    """Each OBX segment: the findings, the text, the study and the model."""
    status, numbers = "W" if alert.status == ReportStatus.WITHDRAWN else _status(alert), count(1)
    for statement in alert.statements:
        yield _common_observation(next(numbers), **_finding(statement, status))
    text = "~".join(map(_joined, alert.lines))
    yield _observation(next(numbers), obx_2="TX", obx_3="19005-8^Impression^LN", obx_5=text, obx_11=_status(alert))
    for build, name, value in (
        (_observation, "113014^Study^DCM", alert.report.source.study_uid),
        (_common_observation, "111001^Algorithm Name^DCM", alert.algorithm.name),
        (_common_observation, "111003^Algorithm Version^DCM", alert.algorithm.digest),
    ):
        yield build(next(numbers), obx_2="ST", obx_3=name, obx_5=_joined(value), obx_11=status)


def _observation(number: int, **fields: str) -> str:
    _fill(segment := Segment("OBX", version=_VERSION), obx_1=str(number), **fields)
    return str(segment.to_er7())


@lru_cache(1024)
def _common_observation(number: int, **fields: str) -> str:
    """An OBX that many messages share, built once, as hl7apy is slow. Never pass anything of a patient or a study."""
    return _observation(number, **fields)


def _finding(statement: Statement, status: str) -> dict[str, str]:
    concept, state = statement.finding.concept, statement.state
    meaning = f"{state.value} ({statement.side})" if statement.side else state.value
    return {
        "obx_2": "CE",
        "obx_3": _joined(concept.code, finding_name(statement.finding), concept.scheme),
        "obx_5": _joined(state.name, meaning, PRIVATE_SCHEME),
        "obx_8": statement.abnormal_flag,
        "obx_11": "W" if state == FindingState.WITHDRAWN else status,
    }


def _status(alert: Alert) -> str:
    """Table 0123. A withdrawal is a correction too: `X` would tell the receiver that the order is cancelled."""
    return "P" if alert.status == ReportStatus.PRELIMINARY else "C"


def _fill(segment: Segment, **fields: str) -> None:
    """Set the fields that are not empty. Their values are escaped already, and `~` repeats a field."""
    for name, value in fields.items():
        first, *others = value.split("~")
        if first:
            setattr(segment, name, first)
        for other in others:
            segment.add_field(name.upper()).value = other


def _joined(*parts: str, separator: str = "^") -> str:
    """Texts as the components of one field. Whatever they hold stays text."""
    texts = (printable(part).translate(_ESCAPES) for part in parts)
    return separator.join("" if text == _NULL else text for text in texts).rstrip(separator)
