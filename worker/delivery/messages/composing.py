"""Composing a queued message: what it corrects is settled, and its bytes are stored, once."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy.orm import Session

from dicom_node.errors import UnreadableError, UnsendableError
from dicom_node.results.document import from_json
from dicom_node.results.presentation.findings import flagged_labels
from dicom_node.results.report import Report
from worker.audit import chain, events
from worker.db.states import DeliveryStatus
from worker.db.tables import Delivery, now
from worker.delivery import destinations, outbox
from worker.delivery.messages import formats, order
from worker.delivery.messages.content import Alert, Filing, ReportStatus
from worker.logs import describe
from worker.settings.destinations import Destination
from worker.storage.journal import Files, Journal

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Composer:
    """Composes the messages of one destination."""

    journal: Journal
    destination: Destination

    def compose(self, message_id: int) -> str | None:
        """Compose and store a message, and return its SHA-256. Returns None if it is not to be sent, or not yet.

        Raises UnsendableError if a result document that it needs is lost.
        """
        with self.journal.database.read() as session:
            message = session.get_one(Delivery, message_id)
            if message.sha256 or not _may_compose(session, message):
                return message.sha256 or None
            earlier, after = order.around(session, message)
            job_id, told = message.result.job_id, [one.id for one in order.told(earlier)]
            study_uid = message.result.job.study.study_uid
            alert = self._alert(message, earlier, after)
            objection = None if told else self._objection(session, message, alert.report)
        content = b"" if objection else self._encoded(alert)
        sha256 = hashlib.sha256(content).hexdigest()
        files = Files() if objection else Files(reports={sha256: job_id})
        contents = dict.fromkeys(map(self.journal.folder.report, files.reports), content)
        with self.journal.adding(files, contents, study_uid) as session:
            message = session.get_one(Delivery, message_id)
            still_told = order.told(order.around(session, message)[0])
            if message.sha256 or not _may_compose(session, message) or [one.id for one in still_told] != told:
                self.journal.discard(files)
                return None
            if objection:
                log.info("job %d sends no message to %s: %s", job_id, self.destination.name, objection)
                outbox.cancel_one(session, message, objection)
                return None
            if still_told and alert.status == ReportStatus.PRELIMINARY:  # The patient's ID or the order has changed.
                outbox.take_back(session, still_told[-1])
            _record(session, message, alert, sha256)
        return sha256

    def _alert(self, message: Delivery, earlier: Sequence[Delivery], after: Sequence[Delivery]) -> Alert:
        """The first message of a report or, if the receiver may have one under the same filing, its correction."""
        control_id, created, report = message.sop_instance_uid, now().astimezone(), self._report(message)
        asked_for = self.destination.when_flagged or ()
        first = Alert(control_id, control_id, 1, ReportStatus.PRELIMINARY, created, report, asked_for=asked_for)
        if not (told := order.told(earlier)):
            return first
        report_id = told[-1].series_uid
        given = [self._report(one) for one in told if one.series_uid == report_id]
        version = 1 + sum(one.series_uid == report_id for one in earlier)
        later = replace(first, report_id=report_id, version=version, earlier=given)
        if message.withdraws:
            by_operator = any(one.result.withdrawn_by for one in (message, *after))
            return replace(later, status=ReportStatus.WITHDRAWN, report=given[-1], by_operator=by_operator)
        return replace(later, status=ReportStatus.CORRECTED) if Filing.of(given[-1]) == first.filing else first

    def _objection(self, session: Session, message: Delivery, report: Report) -> str | None:
        """Why a message is not sent to a receiver that has heard nothing of the study, or None.

        The study's age is that on the day when the message was queued, so that an outage loses no alert.
        """
        if message.withdraws or not destinations.asks_for(session, message.destination, flagged_labels(report)):
            return "nothing arrived there that it would correct"
        studied, queued = report.source.date("StudyDate"), (message.queued_at or now()).astimezone().date()
        if studied and (queued - studied).days > (limit := self.destination.max_age_days):
            return f"the study is more than {limit} day(s) old, and raises no alert"
        return None

    def _report(self, message: Delivery) -> Report:
        result = message.result
        try:
            return from_json(self._document(result.document_sha256))
        except (FileNotFoundError, UnreadableError):
            raise UnsendableError(
                f"the result document of job {result.job_id} is missing or has been changed"
            ) from None

    def _document(self, sha256: str | None) -> bytes:
        """A result document as it was committed. A changed one could name another patient."""
        content = self.journal.folder.result_document(sha256).read_bytes() if sha256 else b""
        if hashlib.sha256(content).hexdigest() != sha256:
            raise UnreadableError
        return content

    def _encoded(self, alert: Alert) -> bytes:
        """The message's bytes. One that a library refuses is parked, so that it holds up no other."""
        format_ = formats.of(self.destination)
        try:
            return format_.encode(alert, self.destination)
        except Exception as error:  # The libraries' errors are of many types, and their texts can quote the patient.
            raise UnsendableError(f"the message cannot be composed ({describe(error)})") from None


def _may_compose(session: Session, message: Delivery) -> bool:
    return message.status == DeliveryStatus.PENDING and order.has_its_turn(session, message)


def _record(session: Session, message: Delivery, alert: Alert, sha256: str) -> None:
    """List the stored message with its result's files, where an erasure finds it, and in the audit chain."""
    message.sha256, message.series_uid = sha256, alert.report_id
    result = message.result
    uids = {"sop_class_uid": message.kind, "sop_instance_uid": alert.control_id, "series_uid": alert.report_id}
    result.notes = [*result.notes, {"kind": message.kind, "sha256": sha256, **uids}]
    event = events.MessageComposed(
        job=result.job_id,
        destination=message.destination,
        message=message.kind,
        status=alert.status.value,
        control_id=alert.control_id,
        report_id=alert.report_id,
        sha256=sha256,
    )
    chain.append(session, result.job.study, event)
