"""`wetread audit verify`: the chain, and every file that it vouches for, in memory that holds one batch of records."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import select

from models.bundle.digests import file_sha256
from models.errors import ModelError
from worker.audit import chain
from worker.audit.chain import Checkpoint
from worker.db.database import Database
from worker.db.tables import AuditRecord, Result
from worker.storage.local import DataFolder

_BATCH = 1000


@dataclass
class Verification:
    database: Database
    folder: DataFolder
    checkpoints: Sequence[Checkpoint] = ()
    records: int = 0
    files: int = 0
    head: Checkpoint = field(default=Checkpoint(0, chain.GENESIS))
    _seen: set[str] = field(default_factory=set)
    """The bundles and settings that have been checked."""

    def problems(self) -> Iterator[str]:
        """Walk the chain once. The counts and the head are complete when this is exhausted."""
        with self.database.read() as session:
            end = chain.head(session).record
        hashes: dict[int, set[str]] = {}
        for checkpoint in self.checkpoints:
            hashes.setdefault(checkpoint.record, set()).add(checkpoint.hash)
        while self.head.record < end:
            with self.database.read() as session:  # One long read would keep the database from tidying up.
                after = [AuditRecord.id > self.head.record] * bool(self.records)
                batch = session.scalars(select(AuditRecord).where(*after).order_by(AuditRecord.id).limit(_BATCH)).all()
                wanted = [event for event in batch if event.kind == "result" and event.hash == chain.hash_of(event)]
                numbers = [json.loads(event.body)["result"] for event in wanted]
                rows = {row.id: row for row in session.scalars(select(Result).where(Result.id.in_(numbers)))}
            if not batch:
                break
            for event in batch:
                yield from self._record(event, rows)
                if hashes.pop(event.id, {event.hash}) != {event.hash}:
                    yield f"the chain has been rewritten: record {event.id} is not the one that the checkpoint names"
                self.head = Checkpoint(event.id, event.hash)
                self.records += 1
        for record in filter(None, hashes):
            yield f"the chain has been cut: it lacks record {record} of the checkpoint, and ends at {self.head.record}"

    def _record(self, event: AuditRecord, rows: dict[int, Result]) -> Iterator[str]:
        expected, intact, linked = (
            self.head.record + 1,
            event.hash == chain.hash_of(event),
            event.previous == self.head.hash,
        )
        if event.id != expected:
            yield f"record {expected} is missing: the next is {event.id}"
        elif intact and not linked:
            yield f"record {event.id} does not follow from the one before"
        if intact:
            yield from (f"record {event.id}: {problem}" for problem in self._evidence(event, rows))
        elif linked or event.id != expected:
            yield f"record {event.id} has been changed"
        else:
            yield f"record {event.id} is out of order, or its link has been changed"

    def _evidence(self, event: AuditRecord, rows: dict[int, Result]) -> Iterator[str]:
        if event.kind not in ("started", "received", "result", "recalled"):
            return
        body = json.loads(event.body)
        if event.kind == "started" and self._first(digest := body["settings_sha256"]):
            yield from self._file("settings file", self.folder.settings(digest), digest)
        elif event.kind == "received" and not body["duplicate"]:
            yield from self._file("input", self.folder.instance(body["sha256"]), body["sha256"], event)
        elif event.kind == "recalled":
            yield from self._file("rejection note", self.folder.report(body["sha256"]), body["sha256"], event)
        elif event.kind == "result":
            row = rows.get(body["result"])
            if not row or (chain.digest(row.findings), row.documents) != (body["findings_sha256"], body["documents"]):
                yield f"the stored result of job {body['job']} {'has been changed' if row else 'is missing'}"
            for document in body["documents"]:
                yield from self._file("report", self.folder.report(document["sha256"]), document["sha256"], event)
            for model in filter(None, (body, body.get("classifier"))):
                yield from self._model(model)

    def _model(self, result: dict[str, Any]) -> Iterator[str]:
        if self._first(backbone := result["backbone"]["sha256"]):
            yield from self._file("backbone", self.folder.backbone(backbone), backbone)
        if self._first(digest := result["bundle"]["sha256"]):
            self.files += 2
            try:
                self.folder.bundle(digest)
            except ModelError as error:
                yield str(error)

    def _file(self, kind: str, path: Path, sha256: str, event: AuditRecord | None = None) -> Iterator[str]:
        try:
            if file_sha256(path) != sha256:
                yield f"the {kind} {path} has been changed"
            self.files += 1
        except FileNotFoundError:
            with self.database.read() as session:
                if not (event and chain.removal(session, event, sha256)):
                    yield f"the {kind} {path} is missing"

    def _first(self, digest: str) -> bool:
        first = digest not in self._seen
        self._seen.add(digest)
        return first
