"""The journal, which keeps the files in step with the database, although only the database has transactions.

A writer first leaves a note of the files that it adds or gives up. A sweep takes the site's lock alone, reads the
notes, and deletes each of their files that the database does not hold. So a crash leaves no stray file, a file is
deleted only after its audit record, and a database that is empty or out of date deletes nothing.

New files are written and synced before the transaction, so that no lock waits for the disk. Meanwhile the writer locks
its note, and a sweep spares the files of such a note. Once the transaction has begun no sweep can run, and the writer
makes sure that its files are still there. That check alone keeps a row from naming a deleted file.
"""

import fcntl
import json
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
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
"""About so many files are deleted in one hold of the site's lock."""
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
    def noting(self, files: Files) -> Iterator[None]:
        """Note files that a `with` block puts in place and commits. If it raises, the note stays for the sweep.

        A power cut can lose the note, but nothing else. The block must call `require_present` in its transaction.
        """
        note = self._new_note()
        with note.open("xb", buffering=0) as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            stream.write(files.encoded())
            try:
                yield
            except BaseException:
                with suppress(OSError):
                    if not note.exists():  # A sweep had it just before it was locked.
                        self._new_note().write_bytes(files.encoded())
                raise
            note.unlink(missing_ok=True)

    @contextmanager
    def adding(self, files: Files, contents: Mapping[Path, bytes], study_uid: str | None) -> Iterator[Session]:
        """Write files, and then give the transaction on their study. If that does not want them, `discard` them."""
        with self.noting(files):
            for path, content in contents.items():
                atomic.write(path, content)
            with self.database.write_studies(study_uid) as session:
                require_present(contents)
                yield session

    def discard(self, files: Files) -> None:
        """Note files for deletion. Call this in the write transaction that gives them up, and `sweep` after it."""
        first, later = files.inputs[:FILES_PER_STEP], files.inputs[FILES_PER_STEP:]
        atomic.write(self._new_note(), replace(files, inputs=first).encoded())
        for start in range(0, len(later), FILES_PER_STEP):
            atomic.write(self._new_note(), Files(later[start : start + FILES_PER_STEP]).encoded())

    def sweep(self) -> None:
        """Delete the noted files that the database does not hold, and then the notes. Others write between steps."""
        notes = [note for note in self.folder.pending.iterdir() if not _is_in_use(note)]
        while notes:
            with self.database.write() as session:
                deleted, spared = 0, self._being_added(session)
                while notes and deleted < FILES_PER_STEP:
                    deleted += self._follow(session, notes.pop(), spared)
            if notes:
                time.sleep(PAUSE_SECONDS)

    def _being_added(self, session: Session) -> set[Path]:
        in_use = filter(_is_in_use, self.folder.pending.iterdir())
        return {path for note in in_use for path in self._strays(session, _read_note(note))}

    def _follow(self, session: Session, note: Path, spared: Set[Path]) -> int:
        """Delete one note's strays, and the note unless one is `spared`. Returns how many strays there were."""
        if _is_in_use(note):
            return 0
        strays = set(self._strays(session, _read_note(note)))
        atomic.remove(strays - spared)
        if strays.isdisjoint(spared):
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

    def _new_note(self) -> Path:
        return self.folder.pending / uuid.uuid4().hex


def require_present(paths: Iterable[Path]) -> None:
    """Raise FileNotFoundError if a sweep has deleted one of these files. NFS asks its server only if one is opened."""
    for path in paths:
        path.open("rb", buffering=0).close()


def result_files(result: Result) -> list[dict[str, str]]:
    """The entries of a result's DICOM objects that are still stored."""
    return [entry for entry in result.files if result.holds(entry["sop_class_uid"])]


def _kept_result(session: Session, job_id: int) -> Result | None:
    """The job's result, unless it has none or its patient was erased."""
    result = result_queries.of_job(session, job_id)
    return None if result is None or result.job.study.erased else result


def _read_note(note: Path) -> Files:
    if note.suffix:  # An earlier release put an input's SHA-256 in the name of its note.
        return Files(inputs=[note.suffix.removeprefix(".")])
    try:
        return Files(**json.loads(note.read_bytes()))
    except (FileNotFoundError, json.JSONDecodeError):
        return Files()  # A note that is gone was committed. One that is cut short never got as far as its files.


def _is_in_use(note: Path) -> bool:
    """Whether a note's writer is still at work, or has finished and removed it."""
    try:
        with note.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return not note.exists()
    except (BlockingIOError, FileNotFoundError):
        return True
