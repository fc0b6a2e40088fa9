"""Files and rows change together, though only the rows have transactions.

A transaction first leaves a note of the files that it adds or gives up. Whoever finds a note, with the ledger's lock
in hand, deletes those of its files that the ledger does not hold. So a crash leaves no stray file, a file goes only
after the record of its going, and a ledger that is empty or older than the data folder deletes nothing.
"""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import zip_longest
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.db.database import Database
from worker.db.tables import Instance
from worker.jobs import results
from worker.storage import atomic
from worker.storage.local import DataFolder


@dataclass(frozen=True)
class Files:
    inputs: Sequence[str] = ()
    reports: Mapping[str, int] = field(default_factory=dict)
    """Each one's job."""
    copies: Sequence[str] = ()
    """The UIDs of the reports, in the same order, for their copies in the default destination."""

    def encoded(self) -> bytes:
        return json.dumps(asdict(self)).encode()


@dataclass(frozen=True)
class Journal:
    database: Database
    folder: DataFolder

    @contextmanager
    def adding(self, files: Files, uploads: Sequence[Path] = ()) -> Iterator[Session]:
        """A write transaction that may put these files in place. A power cut can lose its notes, but nothing else.

        For inputs, a second name of each one's upload is its note, which is cheaper than a new file.
        """
        notes = [self._new_note(f".{sha256}") for sha256 in files.inputs] if uploads else [self._new_note()]
        try:
            with self.database.write() as session:
                for note, upload in zip_longest(notes, uploads):
                    _link_or_touch(note, upload) if upload else note.write_bytes(files.encoded())
                yield session
        except BaseException:
            with suppress(OSError):  # A process that froze may have lost the lock, and with it the notes.
                self._new_note().write_bytes(files.encoded())
                _drop(notes)
            raise
        _drop(notes)

    def discard(self, files: Files) -> None:
        """Call in the write transaction that gives the files up, and sweep after it."""
        atomic.write(self._new_note(), files.encoded())

    def sweep(self) -> None:
        if any(self.folder.pending.iterdir()):
            with self.database.write() as session:
                for note in self.folder.pending.iterdir():
                    # One that is gone was committed, and one that is cut short never got as far as its files.
                    with suppress(FileNotFoundError, json.JSONDecodeError):
                        files = Files([note.suffix[1:]]) if note.suffix else Files(**json.loads(note.read_bytes()))
                        atomic.remove(self._strays(session, files))
                    note.unlink(missing_ok=True)

    def _strays(self, session: Session, files: Files) -> Iterator[Path]:
        for sha256 in files.inputs:
            if not session.scalar(select(Instance).where(Instance.sha256 == sha256, ~Instance.pruned)):
                yield self.folder.instance(sha256)
        copies = dict(zip(files.reports, files.copies, strict=False))
        for sha256, job in files.reports.items():
            result = results.of_job(session, job)
            if not result or result.job.study.erased or all(one["sha256"] != sha256 for one in result.files):
                yield self.folder.report(sha256)
                if sha256 in copies:
                    yield self.folder.results / f"{copies[sha256]}.dcm"

    def _new_note(self, suffix: str = "") -> Path:
        return self.folder.pending / f"{uuid.uuid4().hex}{suffix}"


def _link_or_touch(note: Path, upload: Path) -> None:
    """Only the note's name counts, so an empty file will do on a volume that has no hard links."""
    try:
        note.hardlink_to(upload)
    except OSError:
        note.touch()


def _drop(notes: Sequence[Path]) -> None:
    for note in notes:
        note.unlink(missing_ok=True)
