"""Writing the export of a period: its results, the records that prove them, and the site's signature.

Nothing is computed again. What does not fit the chain is never signed.
"""

import csv
import hashlib
import io
import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import date
from itertools import chain as joined
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from sqlalchemy import select

from models import progress
from worker import VERSION
from worker.audit import chain, reports, signing
from worker.audit.proof import layout
from worker.audit.proof.layout import ExportManifest, ExportSummary, StoredFindings
from worker.audit.proof.links import Links
from worker.audit.proof.rows import ResultRow, ResultTable
from worker.db.database import Database
from worker.db.job_filter import JobFilter, start_of
from worker.db.tables import AuditRecord, Job, Result, Study, now
from worker.errors import ChangedRecordError
from worker.routing.deployments import LIVE
from worker.settings import Settings

_BATCH = 500
_RECORDS = select(*(getattr(AuditRecord, key) for key in chain.RECORD_KEYS))


@dataclass(frozen=True)
class Export:
    """The results of the jobs that were made in a period, apart from those of trials."""

    settings: Settings
    database: Database
    since: date
    until: date
    operator: str

    def write(self, out: Path) -> ExportSummary:
        """Write the zip file. Only its owner can read it, and it appears only once it is whole."""
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as folder:
            (partial := Path(folder) / out.name).touch(0o600)
            with ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                summary = self._fill(archive)
            partial.replace(out)
        return summary

    def _fill(self, archive: ZipFile) -> ExportSummary:
        table, studies = ResultTable(), set[int]()
        files = {layout.FINDINGS: _add(archive, layout.FINDINGS, self._findings(table, studies))}
        with self.database.read() as session:
            head = chain.head(session)  # Taken after the findings, so that it covers their records.
        numbers, unbroken = self._record_numbers(sorted(studies), table, head.record)
        files[layout.RECORDS] = _add(archive, layout.RECORDS, self._records(numbers, unbroken, table))
        files[layout.TABLE] = _add(archive, layout.TABLE, _table_lines(table.rows.values()))
        manifest = ExportManifest(
            format=1,
            since=self.since,
            until=self.until,
            time_zone=f"{start_of(self.since):%z}",
            made_at=now().isoformat(timespec="seconds"),
            operator=self.operator,
            version=VERSION,
            results=len(table.rows),
            unbroken=unbroken,
            head=str(head),
            files=files,
        )
        manifest.files[layout.PAGE] = _add(archive, layout.PAGE, _page(manifest, list(table.rows.values())))
        signed = manifest.model_dump_json(indent=1).encode()
        signature = signing.sign(self.settings, signed)
        archive.writestr(layout.MANIFEST, signed)
        archive.writestr(layout.SIGNATURE, f"{signature}\n")
        return ExportSummary(manifest, signature.fingerprint)

    def _findings(self, table: ResultTable, studies: set[int]) -> Iterator[str]:
        """The lines of FINDINGS. Each also begins a row of the table, and adds its study."""
        jobs = JobFilter(since=self.since, until=self.until).jobs().where(Job.trial == LIVE).join(Result)
        query = jobs.with_only_columns(Job.id, Job.study_id, Study.accession, Result.findings).order_by(Job.id)
        with self.database.read() as session:
            found = session.execute(query.execution_options(yield_per=_BATCH))
            for job, study, accession, findings in progress.tracked(found, "Exporting results"):
                table.add_findings(stored := StoredFindings(job=job, accession=accession, findings=findings))
                studies.add(study)
                yield json.dumps(dict(stored)) + "\n"

    def _record_numbers(self, studies: list[int], table: ResultTable, head: int) -> tuple[list[int], tuple[int, int]]:
        """The records to export, and the stretch among them that has no gap.

        The stretch runs from the period's first result to its last. The studies' other records stand around it.
        """
        numbers, results = set[int](), list[int]()
        for batch in _batches(studies, "Finding the records of studies"):
            of_batch = (AuditRecord.study_id.in_(batch), AuditRecord.id + 0 <= head)
            with self.database.read() as session:
                numbers.update(session.scalars(select(AuditRecord.id).where(*of_batch)))
                found = session.execute(_RECORDS.where(*of_batch, AuditRecord.kind == "result"))
                results += [record.id for record in found if _job_of(record.body) in table.rows]
        first, last = min(results, default=1), max(results, default=0)
        return sorted(numbers.union(range(first, last + 1))), (first, last)

    def _records(self, numbers: list[int], unbroken: tuple[int, int], table: ResultTable) -> Iterator[str]:
        """The lines of RECORDS. Each is checked, and fills in the table."""
        links = Links(unbroken)
        for batch in _batches(numbers, "Exporting records"):
            with self.database.read() as session:
                found = session.execute(_RECORDS.where(AuditRecord.id.in_(batch)).order_by(AuditRecord.id)).all()
            for record in (row._asdict() for row in found):
                _refuse(links.problems_of(record))
                table.add_record(record)
                yield json.dumps(record) + "\n"
        _refuse(joined(links.problems_at_end(), table.problems()))


def _job_of(body: str) -> Any:
    try:
        return json.loads(body)["job"]
    except (ValueError, KeyError, TypeError):
        return None  # The record has been changed, which the check of its hash will say.


def _refuse(problems: Iterator[str]) -> None:
    if problem := next(problems, None):
        raise ChangedRecordError(f"nothing is exported, as {problem}: run `wetread audit verify`")


def _batches(numbers: Sequence[int], title: str) -> Iterator[Sequence[int]]:
    return (numbers[start : start + _BATCH] for start in progress.batch_starts(len(numbers), _BATCH, title))


def _add(archive: ZipFile, name: str, parts: Iterable[str]) -> str:
    """Write a file into the archive, and return its SHA-256."""
    sha256 = hashlib.sha256()
    with archive.open(name, "w", force_zip64=True) as stream:
        for part in parts:
            stream.write(content := part.encode())
            sha256.update(content)
    return sha256.hexdigest()


def _table_lines(rows: Iterable[ResultRow]) -> Iterator[str]:
    yield "\N{BYTE ORDER MARK}"  # Without it, Excel takes UTF-8 for another encoding.
    for cells in joined([[column.name for column in fields(ResultRow)]], (row.cells() for row in rows)):
        csv.writer(line := io.StringIO()).writerow(cells)
        yield line.getvalue()


def _page(manifest: ExportManifest, rows: Sequence[ResultRow]) -> Iterator[str]:
    current = [row for row in rows if row.state == "current"]
    outcomes: dict[tuple[str, str], Counter[str]] = {}
    for row in rows:
        counts = outcomes.setdefault((row.model, f"{row.bundle} ({row.bundle_sha256:.12})"), Counter())
        counts.update(results=1, flagged=bool(row.flagged), later=row.state != "current", **{row.status: 1})
    flags = Counter((row.model, label) for row in current for label in row.flagged.split("; ") if label)
    page = reports.page("worker.audit.proof", "page.html").stream(
        manifest=manifest, rows=rows, outcomes=sorted(outcomes.items()), flags=sorted(flags.items())
    )
    page.enable_buffering(_BATCH)
    return page
