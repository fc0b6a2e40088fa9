"""Audit records in words, as `wetread audit show` prints them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydicom.uid import UID
from sqlalchemy.orm import Session

from dicom_node.dataset.header import printable
from models.bundle.manifest import reaches
from worker.audit import chain, events
from worker.db import result_queries
from worker.db.tables import AuditRecord, Study
from worker.errors import ChangedRecordError

_SENTENCES = {
    "received": "{sop_instance_uid} from {calling_ae} at {address} to {called_ae}, in association {association:.8}",
    "conflict": "{sop_instance_uid} came again with other content: {new_sha256:.12} displaces {old_sha256:.12}",
    "clash": "{sop_instance_uid} came again as another image: {new_sha256:.12} stands beside {old_sha256:.12}",
    "queued": "for {model} by the route {route!r}, on revision {revision} of the study",
    "result": "{status}, by {bundle.name} ({bundle.sha256:.12}) on {device} in {precision}, at attempt {attempt}",
    "delivered": "{sop_instance_uid} to {destination}, which answered {answer}",
    "rejected": "a note, {title!r}, names objects of this study",
    "recalled": "the rejection note {sop_instance_uid} was made for {destination}",
    "pulled": "asked of {source}, by {operator}",
    "ordered": "{command}, by {operator}",
    "replayed": "in replay {replay}: {verdict}",
    "expired": "an object that no route took",
    "renamed": "the destinations {destinations}, by {operator}",
    "dropped": "the destinations {destinations}, by {operator}",
    "exported": "{results} results from {since} to {until}, by {operator}",
    "access": "{account}, {role}: {change}, by {operator}",
    "login": "{operator} from {address}",
    "viewed": "{what}, by {operator}",
    "listed": "a list of studies, by {operator}",
    "verdict": "on {model}, by {reader}",
    "caught_up": "asked of {source} by catch-up, which sent {objects} object(s)",
    "returned": "it was erased, and has been sent again",
    "kept": "although it was erased before, by {operator}",
    "composed": "the {status} {message} message {control_id} for {destination}, in report {report_id}",
    "commitment": "{answered_by} answered for {destination}",
    "unanswered": "{destination} has not said in time whether it commits to {sop_instance_uids}",
    "pruned": "by {operator}",
    "erased": "by {operator}",
}
_DETAIL_INDENT = " " * 42


@dataclass(frozen=True)
class StudyHistory:
    """One study of one patient: its records, and what the database holds of it outside the chain."""

    study_uid: str | None
    accession: str
    records: Sequence[AuditRecord]
    findings: Mapping[int, list[dict[str, Any]]]
    """For each job that has a result, its findings."""

    def as_json(self) -> Iterator[dict[str, Any]]:
        """The records as `wetread audit show --json` prints them."""
        for record in self.records:
            shown = chain.as_json(record)
            shown["accession"] = self.accession
            if record.kind == "result":
                shown["findings"] = self.findings.get(shown["job"], [])
            yield shown


def history_of(session: Session, study: Study) -> StudyHistory:
    """A study's history. Raises ChangedRecordError if one of its records does not fit its hash."""
    records = chain.of_study(session, study.id)
    for record in records:
        if not chain.is_intact(record):
            raise ChangedRecordError(f"record {record.id} has been changed: run `wetread audit verify`")
    findings = {result.job_id: result.findings for result in result_queries.of_study(session, study)}
    return StudyHistory(study.study_uid, study.accession, records, findings)


def describe_studies(histories: Iterable[StudyHistory], total: int | None = None) -> Iterator[str]:
    """The lines for studies, each under a heading. If one name has found a `total` of several, they are numbered."""
    for number, history in enumerate(histories, start=1):
        heading = f"Study {history.study_uid}"
        if history.accession:
            heading += f", accession {history.accession}"
        if total and total > 1:
            heading += f" (patient or study {number} of {total})"
        yield printable(heading)
        for record in history.records:
            yield from _describe_record(record)


def _describe_record(record: AuditRecord) -> list[str]:
    """One line for the record, and indented lines for its details."""
    event = chain.event_of(record)
    time = record.at[:19].replace("T", " ")
    first = f"{record.id:>6}  {time}Z  {record.kind:<11} {printable(summary(event))}"
    return [first.rstrip(), *(_DETAIL_INDENT + printable(line) for line in details(event))]


def summary(event: events.Event) -> str:
    """What happened, in one line."""
    fields, parts = dict(event), []
    if isinstance(event, events.JobEvent):
        parts.append(f"job {event.job}")
    if fields.get("trial"):
        parts.append("(trial)")
    if event.kind in _SENTENCES:
        parts.append(_SENTENCES[event.kind].format(**fields))
    elif isinstance(event, events.DeliveryEvent):
        parts.append(f"{event.sop_instance_uid} for {event.destination}")
    return ": ".join(filter(None, [" ".join(parts), fields.get("reason")]))


def details(event: events.Event) -> Iterator[str]:
    """Further lines about an event: its files, its flags and its objects."""
    match event:
        case events.Received():
            line = f"SHA-256 {event.sha256:.12}, {event.size:,} bytes"
            if event.duplicate:
                line += ", already stored"
            if event.routes:
                line += ", for " + ", ".join(f"{model} by {route!r}" for model, route in event.routes.items())
            yield line
            for reason, routes in event.passed_over.items():
                yield f"passed over by {', '.join(map(repr, routes))}: {reason}"
        case events.ResultCommitted():
            for image in event.images:
                yield f"input {image['sha256']:.12}: {_outcome(image, event.thresholds)}"
            if event.draft:
                yield f"draft: {event.draft}"
            for document in event.documents:
                yield f"made {UID(document['sop_class_uid']).name} {document['sop_instance_uid']}"
        case events.Withdrawn():
            if event.operator:
                yield f"by {event.operator}"
            for destination, uids in event.remove.items():
                yield f"remove {' and '.join(uids)} from {destination}"
        case events.FilesRemoved():
            yield f"removed {len(event.inputs)} input(s) and {len(event.reports)} report(s)"
        case events.VerdictGiven():
            present = ", ".join(label for label, there in event.present.items() if there)
            yield f"present: {present or 'nothing'}, of {len(event.present)} finding(s) judged"
        case events.CommitmentAnswered():
            yield from (f"committed {uid}" for uid in event.committed)
            yield from (f"NOT committed {uid}: failure reason {reason}" for uid, reason in event.failed.items())
        case events.Replayed():
            if event.candidate:
                yield f"with the candidate bundle {event.candidate:.12}"
            for flip in (event.comparison or {}).get("flips", []):
                yield f"{flip['label']} flipped"


def _outcome(image: dict[str, Any], thresholds: dict[str, float | None]) -> str:
    if not image["scores"]:
        return str(image["reason"] or "read as a part")
    flagged = [f"{label} {score:.4f}" for label, score in image["scores"].items() if reaches(score, thresholds[label])]
    return f"flagged {', '.join(flagged) or 'nothing'}"
