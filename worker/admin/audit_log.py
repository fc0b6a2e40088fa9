"""The service that reads and verifies the audit chain. It changes nothing."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import select

from models.bundle.folders import MANIFEST, find_bundle, is_folder
from models.errors import ModelError
from worker.audit import chain
from worker.audit.chain import Checkpoint
from worker.audit.verify import Verification
from worker.db.job_filter import JobFilter
from worker.db.paging import PAGE_SIZE, Page, page_of
from worker.db.tables import AuditRecord, Flag, Study
from worker.errors import ChangedRecordError, InvalidRequestError, NoMatchError, NotFoundError, reraised
from worker.service import Service
from worker.settings import Settings
from worker.storage.local import DataFolder

_CHECKPOINT = re.compile(r"\b(\d{1,18}):([0-9a-f]{64})\b", re.IGNORECASE)
_SHORTEST_DIGEST = 6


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


def narrowed(service: Service, wanted: JobFilter, finding: str | None, bundle: str | None) -> JobFilter:
    """The filter with a finding and a bundle as a user names them.

    A misspelt name is refused, since an empty list would read as "there were none".
    """
    return replace(
        wanted,
        finding=None if finding is None else _label(service, finding),
        bundles=None if bundle is None else bundle_digests(service.settings, bundle),
    )


def bundle_digests(settings: Settings, given: str) -> list[str]:
    """The digests of the bundles that a name, a folder or the start of a digest stands for.

    One name can stand for several, since an upgrade may have replaced a shipped bundle.
    """
    if is_folder(given):
        with reraised(ModelError, NotFoundError):
            return [find_bundle(given).digest]
    kept = _kept_manifests(settings)
    digests = [digest for digest, manifest in kept.items() if f"{manifest['task']}.{manifest['tag']}" == given]
    if not digests and len(given) >= _SHORTEST_DIGEST:
        digests = [digest for digest in kept if digest.startswith(given.lower())]
    if not digests:
        names = sorted({f"{manifest['task']}.{manifest['tag']}" for manifest in kept.values()})
        raise NotFoundError(f"no bundle {given!r} has been used here. These have: {', '.join(names)}")
    return digests


def _label(service: Service, given: str) -> str:
    """The label of a finding that is given by its label or by its meaning, in any case."""
    with service.database.read() as session:
        if session.scalar(select(Flag.id).where(Flag.label == given).limit(1)):
            return given
    labels = [label for manifest in _kept_manifests(service.settings).values() for label in manifest.get("labels", ())]
    for label in labels:
        if given.strip().casefold() in (label["name"].casefold(), label["meaning"].casefold()):
            return str(label["name"])
    names = sorted({label["name"] for label in labels})
    raise NotFoundError(f"no bundle here has the finding {given!r}. They have: {', '.join(names)}")


def _kept_manifests(settings: Settings) -> dict[str, dict[str, Any]]:
    """The manifest of every bundle that has been used here, by its digest."""
    paths = DataFolder.of(settings).existing().root.glob(f"bundles/*/{MANIFEST}")
    return {path.parent.name: json.loads(path.read_bytes()) for path in paths}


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
