"""The service that reads and verifies the audit chain. It changes nothing."""

import re
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import select

from worker.audit import chain
from worker.audit.chain import Checkpoint
from worker.audit.verify import Verification
from worker.db.paging import PAGE_SIZE, Page, page_of
from worker.db.tables import AuditRecord, Study
from worker.errors import ChangedRecordError, InvalidRequestError, NoMatchError
from worker.service import Service
from worker.storage.local import DataFolder

_CHECKPOINT = re.compile(r"\b(\d{1,18}):([0-9a-f]{64})\b", re.IGNORECASE)


class AuditService(Service):
    """What an auditor can ask of the chain."""

    def head(self) -> Checkpoint:
        """The checkpoint of the newest record."""
        with self.database.read() as session:
            return chain.head(session)

    def verification(self, checkpoints: Iterable[Checkpoint] = ()) -> Verification:
        """A check of the whole chain and its files, which runs as its `problems` are read."""
        return Verification(self.database, DataFolder.of(self.settings), list(checkpoints))

    def study_records(self, uid_or_accession: str, after: int = 0, limit: int = PAGE_SIZE) -> Page[AuditRecord]:
        """A page of one study's records, oldest first. Raises ChangedRecordError if one does not fit its hash."""
        conditions = (Study.study_uid == uid_or_accession, Study.has_accession(uid_or_accession))
        if not uid_or_accession:  # It would match every study that has no accession number.
            raise NoMatchError("there is no record of a study with an empty name")
        with self.database.read() as session:
            studies = {study for one in conditions for study in session.scalars(select(Study.id).where(one))}
            records = [record for study in studies for record in chain.of_study(session, study)]
        if not records:
            raise NoMatchError(f"there is no record of the study {uid_or_accession}")
        later = sorted((record for record in records if record.id > after), key=lambda record: record.id)
        page = page_of([(record.id, record) for record in later], limit)
        for record in page.items:
            if not chain.is_intact(record):
                raise ChangedRecordError(f"record {record.id} has been changed: run `wetread audit verify`")
        return page


def read_checkpoints(given: str) -> list[Checkpoint]:
    """The checkpoint that `given` is, or those in the file that it names."""
    text = given.strip()
    if not _CHECKPOINT.fullmatch(text):
        text = Path(given).read_text(encoding="utf-8-sig", errors="replace") if Path(given).is_file() else ""
    lines = [line for line in text.splitlines() if line.strip()]
    if not lines or not all(_CHECKPOINT.search(line) for line in lines):
        raise InvalidRequestError(
            f"{given} is neither a checkpoint, NUMBER:HASH, nor a UTF-8 file with one on each line"
        )
    return [Checkpoint(int(record), digest.lower()) for record, digest in _CHECKPOINT.findall(text)]
