"""The journal, which keeps the files in step with the database, although only the database has transactions.

A transaction first leaves a note of the files that it adds or gives up. A sweep takes the database's write lock,
reads the notes, and deletes each of their files that the database does not hold. So a crash leaves no stray file,
a file is deleted only after its audit record, and a database that is empty or out of date deletes nothing.
"""

import json
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.db import result_queries
from worker.db.database import Database
from worker.db.tables import Instance, Result
from worker.storage import atomic
from worker.storage.local import DataFolder

FILES_PER_STEP = 50
"""About so many files are deleted in one hold of the write lock."""
PAUSE_SECONDS = 0.1
"""The pause between two such steps. A writer in another process asks for SQLite's lock only this often."""


@dataclass(frozen=True)
class Files:
    """The content of one note: files of the data folder, by their SHA-256."""

    inputs: Sequence[str] = ()
    reports: Mapping[str, int] = field(default_factory=dict)
    """The DICOM objects of results, each with the number of its job."""
    copies: Sequence[str] = ()
    """The SOP Instance UIDs of `reports`, in the same order. They name the copies in the default destination."""
    documents: Mapping[str, int] = field(default_factory=dict)
    """The JSON documents of results, each with the number of its job."""

    def encoded(self) -> bytes:
        """The note as it is written."""
        return json.dumps(asdict(self)).encode()


@dataclass(frozen=True)
class Journal:
    """A database and its data folder, changed together."""

    database: Database
    folder: DataFolder

    @contextmanager
    def adding(self, files: Files, uploads: Sequence[Path] = ()) -> Iterator[Session]:
        """A write transaction that may put these files in place. A power cut can lose its notes, but nothing else.

        Given the `uploads` of the inputs, each note is a second name of one of them, which is cheaper than a new file.
        """
        notes = [self._new_note(f".{sha256}") for sha256 in files.inputs] if uploads else [self._new_note()]
        try:
            with self.database.write() as session:
                if uploads:
                    for note, upload in zip(notes, uploads, strict=True):
                        _link_or_touch(note, upload)
                else:
                    notes[0].write_bytes(files.encoded())
                yield session
        except BaseException:
            with suppress(OSError):  # A process that froze may have lost the lock, and a sweep may have had its notes.
                self._new_note().write_bytes(files.encoded())
                _drop(notes)
            raise
        _drop(notes)

    def discard(self, files: Files) -> None:
        """Note files for deletion. Call this in the write transaction that gives them up, and `sweep` after it."""
        first, later = files.inputs[:FILES_PER_STEP], files.inputs[FILES_PER_STEP:]
        atomic.write(self._new_note(), replace(files, inputs=first).encoded())
        for start in range(0, len(later), FILES_PER_STEP):
            atomic.write(self._new_note(), Files(later[start : start + FILES_PER_STEP]).encoded())

    def sweep(self) -> None:
        """Delete the noted files that the database does not hold, and then the notes. Others write between steps."""
        notes = list(self.folder.pending.iterdir())
        while notes:
            with self.database.write() as session:
                deleted = 0
                while notes and deleted < FILES_PER_STEP:
                    deleted += self._follow(session, notes.pop())
            if notes:
                time.sleep(PAUSE_SECONDS)

    def _follow(self, session: Session, note: Path) -> int:
        """Delete one note's strays, and the note. Returns how many strays there were."""
        strays = []
        # A note that is gone was committed. One that is cut short never got as far as its files.
        with suppress(FileNotFoundError, json.JSONDecodeError):
            strays = list(self._strays(session, _read_note(note)))
            atomic.remove(strays)
        note.unlink(missing_ok=True)
        return len(strays)

    def _strays(self, session: Session, files: Files) -> Iterator[Path]:
        for sha256 in files.inputs:
            if not session.scalar(select(Instance).where(Instance.sha256 == sha256, ~Instance.pruned)):
                yield self.folder.instance(sha256)
        copies = dict(zip(files.reports, files.copies, strict=False))
        for sha256, job in files.reports.items():
            result = _kept_result(session, job)
            if result is None or all(entry["sha256"] != sha256 for entry in result_files(result)):
                yield self.folder.report(sha256)
                if sha256 in copies:
                    yield self.folder.results / f"{copies[sha256]}.dcm"
        for sha256, job in files.documents.items():
            result = _kept_result(session, job)
            if result is None or result.document_sha256 != sha256:
                yield self.folder.result_document(sha256)

    def _new_note(self, suffix: str = "") -> Path:
        return self.folder.pending / f"{uuid.uuid4().hex}{suffix}"


def result_files(result: Result) -> list[dict[str, str]]:
    """The entries of a result's DICOM objects that are still stored."""
    return [entry for entry in result.files if result.holds(entry["sop_class_uid"])]


def _kept_result(session: Session, job_id: int) -> Result | None:
    """The job's result, unless it has none or its patient was erased."""
    result = result_queries.of_job(session, job_id)
    return None if result is None or result.job.study.erased else result


def _read_note(note: Path) -> Files:
    if note.suffix:  # The note of one input has that input's SHA-256 in its name.
        return Files(inputs=[note.suffix.removeprefix(".")])
    return Files(**json.loads(note.read_bytes()))


def _link_or_touch(note: Path, upload: Path) -> None:
    """Only the note's name counts, so an empty file will do on a volume that has no hard links."""
    try:
        note.hardlink_to(upload)
    except OSError:
        note.touch()


def _drop(notes: Sequence[Path]) -> None:
    for note in notes:
        note.unlink(missing_ok=True)
