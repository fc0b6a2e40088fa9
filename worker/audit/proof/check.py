"""Checking an export. That needs no database, no settings and no model, so an auditor can do it on any machine."""

import csv
import hashlib
import io
import json
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import cast
from zipfile import BadZipFile, ZipExtFile, ZipFile

from pydantic import ValidationError

from models import progress
from worker.audit.chain import Checkpoint
from worker.audit.proof import layout
from worker.audit.proof.layout import ExportManifest, ExportSummary, StoredFindings
from worker.audit.proof.links import Links
from worker.audit.proof.rows import ResultRow, ResultTable
from worker.audit.signing import Signature
from worker.errors import InvalidRequestError

_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)
"""What reading a line raises if someone has changed it into something else."""


@dataclass
class ExportCheck:
    """One check of an export. `summary` and the counts are complete once `problems` has been read to its end."""

    path: Path
    pinned: str | None = None
    """The fingerprint of the key that must have signed it."""
    checkpoints: Sequence[Checkpoint] = ()
    """Kept from earlier. Those that name one of its records show that the chain was not rewritten since."""
    summary: ExportSummary | None = None
    records: int = 0
    matched_checkpoints: int = 0

    def problems(self) -> Iterator[str]:
        """Each thing that is wrong, in words."""
        try:
            archive = ZipFile(self.path)
        except BadZipFile:
            raise InvalidRequestError(f"{self.path} is not a zip file, or is cut short") from None
        with archive:
            try:
                yield from self._check(archive)
            except (BadZipFile, zlib.error, EOFError) as error:
                yield f"the zip file is damaged: {error}"

    def _check(self, archive: ZipFile) -> Iterator[str]:
        names = archive.namelist()
        if missing := {layout.MANIFEST, layout.SIGNATURE}.difference(names):
            yield f"{min(missing)} is missing, so nothing can be checked"
            return
        signed = archive.read(layout.MANIFEST)
        signature = Signature.find(archive.read(layout.SIGNATURE).decode(errors="replace"))
        if signature is None or not signature.fits(signed):
            yield f"{layout.MANIFEST} does not fit the signature: it or {layout.SIGNATURE} has been changed"
        elif self.pinned not in (None, signature.fingerprint):
            yield f"the export is signed by another key, {signature.fingerprint}"
        try:
            manifest = ExportManifest.model_validate_json(signed)
        except ValidationError:
            yield f"{layout.MANIFEST} cannot be read: it has been changed, or a newer wetread wrote it"
            return
        if signature:
            self.summary = ExportSummary(manifest, signature.fingerprint)
        yield from _check_files(archive, manifest)
        if {layout.FINDINGS, layout.RECORDS, layout.TABLE}.issubset(names):
            table = ResultTable()
            yield from _read_findings(archive, table)
            yield from self._check_records(archive, manifest, table)
            yield from _check_table(archive, table)

    def _check_records(self, archive: ZipFile, manifest: ExportManifest, table: ResultTable) -> Iterator[str]:
        links = Links(manifest.unbroken)
        expected: dict[int, set[str]] = {}
        for checkpoint in self.checkpoints:
            expected.setdefault(checkpoint.record, set()).add(checkpoint.hash)
        with archive.open(layout.RECORDS) as lines:
            for number, line in enumerate(progress.tracked(lines, "Verifying records"), start=1):
                try:
                    yield from links.problems_of(record := json.loads(line))
                    table.add_record(record)
                except _MALFORMED:
                    yield f"line {number} of {layout.RECORDS} is not a record"
                    continue
                self.records += 1
                if hashes := expected.get(record["id"]):
                    self.matched_checkpoints += 1
                    if hashes != {record["hash"]}:
                        yield f"record {record['id']} is not the one that the checkpoint names"
        yield from links.problems_at_end()
        yield from table.problems()


def _check_files(archive: ZipFile, manifest: ExportManifest) -> Iterator[str]:
    counts = Counter(archive.namelist())
    for name, count in counts.items():
        if count > 1:  # Programs differ in which of the two they open.
            yield f"{name!r} is there {count} times"
        elif name not in (*manifest.files, layout.MANIFEST, layout.SIGNATURE):
            yield f"{name!r} has been added"
    for name, sha256 in manifest.files.items():
        if name not in counts:
            yield f"{name} is missing"
            continue
        with cast(ZipExtFile, archive.open(name)) as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != sha256:
                yield f"{name} has been changed"


def _read_findings(archive: ZipFile, table: ResultTable) -> Iterator[str]:
    with archive.open(layout.FINDINGS) as lines:
        for number, line in enumerate(lines, start=1):
            try:
                table.add_findings(StoredFindings(**json.loads(line)))
            except _MALFORMED:
                yield f"line {number} of {layout.FINDINGS} does not hold a result's findings"


def _check_table(archive: ZipFile, table: ResultTable) -> Iterator[str]:
    """Compare the table, cell by cell, with the rows that the records give."""
    columns = [column.name for column in fields(ResultRow)]
    unseen = {row.job: row for row in table.rows.values()}
    with io.TextIOWrapper(archive.open(layout.TABLE), "utf-8-sig", errors="replace", newline="") as stream:
        lines = csv.reader(stream)
        if next(lines, None) != columns:
            yield f"the columns of {layout.TABLE} have been changed"
            return
        for cells in filter(None, lines):
            row = unseen.pop(cells[0], None)
            if row is None or len(cells) != len(columns):
                yield f"line {lines.line_num} of {layout.TABLE} is not a result that the records hold"
                continue
            for column, found, proved in zip(columns, cells, row.cells(), strict=True):
                if found != proved:
                    yield f"in {layout.TABLE}, {column} of job {row.job} is {found!r}, and should be {proved!r}"
    for job in unseen:
        yield f"{layout.TABLE} lacks job {job}"
