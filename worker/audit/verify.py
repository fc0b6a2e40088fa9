"""Verifying the audit chain, and every file whose hash it holds. Only one batch of records is in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import select

from models import progress
from models.bundle.digests import file_sha256
from models.errors import ModelError
from worker.audit import chain, events
from worker.audit.chain import Checkpoint
from worker.audit.hashing import digest
from worker.db.database import Database
from worker.db.tables import AuditRecord, ReaderVerdict, Result
from worker.storage.local import DataFolder

_BATCH = 1000
_REWRITTEN = "the chain has been rewritten: record {} is not the one that the checkpoint names"
_KINDS_WITH_FILES = ("started", "reloaded", "received", "result", "recalled", "composed", "verdict")
"""These records vouch for a file, or for a row outside the chain."""


@dataclass
class Verification:
    """One walk along the chain. The counts and `head` are complete once `problems` has been read to its end."""

    database: Database
    folder: DataFolder
    checkpoints: Sequence[Checkpoint] = ()
    """Kept from earlier. They show whether the chain was rewritten or cut since."""
    records: int = 0
    files: int = 0
    head: Checkpoint = field(default=Checkpoint(0, chain.GENESIS))
    _checked: set[str] = field(default_factory=set)
    """The digests of the bundles, backbones and settings that have been checked. Many records name each."""

    def problems(self) -> Iterator[str]:
        """Each thing that is wrong, in words."""
        with self.database.read() as session:
            end = chain.head(session).record
        expected_hashes: dict[int, set[str]] = defaultdict(set)
        for checkpoint in self.checkpoints:
            expected_hashes[checkpoint.record].add(checkpoint.hash)
        with progress.bar("Verifying records", end) as show:
            while self.head.record < end and (batch := self._next_batch()):
                intact = [record for record in batch if chain.is_intact(record)]
                told = {record.id: _event_of(record) for record in intact if record.kind in _KINDS_WITH_FILES}
                results, intact_ids = self._stored_results(told), {record.id for record in intact}
                for record in batch:
                    yield from self._check_link(record, record.id in intact_ids)
                    if record.id in told:
                        for problem in self._check_files(record, told[record.id], results):
                            yield f"record {record.id}: {problem}"
                    if expected_hashes.pop(record.id, {record.hash}) != {record.hash}:
                        yield _REWRITTEN.format(record.id)
                    self.head = Checkpoint(record.id, record.hash)
                    self.records += 1
                    show(record.id)
        expected_hashes.pop(0, None)  # The checkpoint of an empty chain.
        for number in expected_hashes:
            yield f"the chain has been cut: it lacks record {number} of the checkpoint, and ends at {self.head.record}"

    def _next_batch(self) -> Sequence[AuditRecord]:
        """Each batch has its own transaction, since one long read would keep the database from tidying up."""
        query = select(AuditRecord).order_by(AuditRecord.id).limit(_BATCH)
        if self.records:
            query = query.where(AuditRecord.id > self.head.record)
        with self.database.read() as session:
            return session.scalars(query).all()

    def _stored_results(self, told: dict[int, events.Event | str]) -> dict[int, Result]:
        numbers = [event.result for event in told.values() if isinstance(event, events.ResultCommitted)]
        with self.database.read() as session:
            return {row.id: row for row in session.scalars(select(Result).where(Result.id.in_(numbers)))}

    def _check_link(self, record: AuditRecord, intact: bool) -> Iterator[str]:
        expected_number = self.head.record + 1
        linked = record.previous == self.head.hash
        if record.id != expected_number:
            yield f"record {expected_number} is missing: the next is {record.id}"
        elif intact and not linked:
            yield f"record {record.id} does not follow from the one before"
        if intact:
            return
        if linked or record.id != expected_number:
            yield f"record {record.id} has been changed"
        else:
            yield f"record {record.id} is out of order, or its link has been changed"

    def _check_files(self, record: AuditRecord, event: events.Event | str, results: dict[int, Result]) -> Iterator[str]:
        match event:
            case str():
                yield event
            case events.Started() | events.Reloaded() if self._is_new(event.settings_sha256):
                path = self.folder.settings(event.settings_sha256)
                yield from self._check_file("settings file", path, event.settings_sha256)
            case events.Received() if not event.duplicate:
                yield from self._check_file("input", self.folder.instance(event.sha256), event.sha256, record)
            case events.Retracted():
                yield from self._check_file("rejection note", self.folder.report(event.sha256), event.sha256, record)
            case events.MessageComposed():
                yield from self._check_file("message", self.folder.report(event.sha256), event.sha256, record)
            case events.ResultCommitted():
                yield from self._check_result(record, event, results.get(event.result))
            case events.VerdictGiven():
                yield from self._check_verdict(event)

    def _check_verdict(self, event: events.VerdictGiven) -> Iterator[str]:
        with self.database.read() as session:
            row = session.get(ReaderVerdict, event.verdict)
            stored = (row.assessment.result_id, row.reader, row.drawn, row.present) if row else None
        if stored != (event.result, event.reader, event.drawn, event.present):
            yield f"the stored verdict on job {event.job} {'has been changed' if stored else 'is missing'}"

    def _check_result(self, record: AuditRecord, event: events.ResultCommitted, row: Result | None) -> Iterator[str]:
        recorded = (event.findings_sha256, event.documents, event.document_sha256)
        if row is None:
            yield f"the stored result of job {event.job} is missing"
        elif (digest(row.findings), row.objects, row.document_sha256) != recorded:
            yield f"the stored result of job {event.job} has been changed"
        if sha256 := event.document_sha256:
            yield from self._check_file("result document", self.folder.result_document(sha256), sha256, record)
        for document in event.documents:
            yield from self._check_file("report", self.folder.report(document["sha256"]), document["sha256"], record)
        yield from self._check_model(event)
        if event.classifier:
            yield from self._check_model(event.classifier)

    def _check_model(self, model: events.ModelIdentity) -> Iterator[str]:
        backbone = model.backbone.sha256
        if self._is_new(backbone):
            yield from self._check_file("backbone", self.folder.backbone(backbone), backbone)
        if self._is_new(model.bundle.sha256):
            self.files += 2  # Its manifest and its weights.
            try:
                self.folder.bundle(model.bundle.sha256)
            except ModelError as error:
                yield str(error)

    def _check_file(self, what: str, path: Path, sha256: str, record: AuditRecord | None = None) -> Iterator[str]:
        """A file of a study, which `record` names, may be gone if a later record says so."""
        try:
            if file_sha256(path) != sha256:
                yield f"the {what} {path} has been changed"
            self.files += 1
        except FileNotFoundError:
            with self.database.read() as session:
                if not (record and chain.was_removed(session, record, sha256)):
                    yield f"the {what} {path} is missing"

    def _is_new(self, sha256: str) -> bool:
        new = sha256 not in self._checked
        self._checked.add(sha256)
        return new


def _event_of(record: AuditRecord) -> events.Event | str:
    """The event of a record or, if it cannot be read, the problem."""
    try:
        return chain.event_of(record)
    except ValueError as error:
        return str(error)
