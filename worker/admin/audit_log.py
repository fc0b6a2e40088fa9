"""The service that reads and verifies the audit chain, and exports it."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import select, union

from models.bundle.draft_manifest import DraftManifest
from models.bundle.folders import MANIFEST, find_bundle, is_folder
from models.bundle.manifest import Manifest
from models.errors import ModelError
from worker.audit import chain, events, signing
from worker.audit.chain import Checkpoint
from worker.audit.proof.checkpoints import KeptCheckpoint, message
from worker.audit.proof.export import Export
from worker.audit.proof.layout import ExportSummary
from worker.audit.timeline import StudyHistory, history_of
from worker.audit.verify import Verification
from worker.db.coordination import locks
from worker.db.job_filter import JobFilter
from worker.db.paging import PAGE_SIZE, Page, page_of
from worker.db.tables import Flag, Study
from worker.errors import NoMatchError, NotFoundError, reraised
from worker.service import Service
from worker.settings import Settings
from worker.storage.local import DataFolder

_SHORTEST_DIGEST = 6


class AuditService(Service):
    """What an auditor can ask of the chain."""

    def head(self) -> Checkpoint:
        """The checkpoint of the newest record. That is on disk, so no crash can make the checkpoint false."""
        with self.database.read() as session:
            head = chain.head(session)
            locks.flush(session)
        return head

    def verification(self, checkpoints: Iterable[Checkpoint] = ()) -> Verification:
        """A check of the whole chain and its files, which runs as its `problems` are read."""
        return Verification(self.database, DataFolder.of(self.settings), list(checkpoints))

    def signed_head(self) -> KeptCheckpoint:
        """The checkpoint of the newest record, signed with the site's key."""
        head = self.head()
        return KeptCheckpoint(head, signing.sign(self.settings, message(head)))

    def export(self, since: date, until: date, out: Path) -> ExportSummary:
        """Write the results of a period, with their records and a signature, as a zip file. The chain records that."""
        if not out.parent.is_dir():
            raise NotFoundError(f"there is no folder {out.parent}")
        summary = Export(self.settings, self.database, since, until, self.actor.name).write(out)
        event = events.Exported(
            operator=self.actor.name,
            since=str(since),
            until=str(until),
            results=summary.manifest.results,
            fingerprint=summary.fingerprint,
        )
        with self.database.write() as session:
            chain.append(session, None, event)
        return summary

    def histories(
        self, wanted: JobFilter, named: str | None = None, after: int = 0, limit: int = PAGE_SIZE
    ) -> Page[StudyHistory]:
        """A page of the studies that the filter chooses, each with all its records.

        `named` is a Study Instance UID or an accession number. Raises ChangedRecordError if a record does not fit its
        hash.
        """
        query = wanted.studies().where(Study.id > after).order_by(Study.id).limit(limit + 1)
        if named is not None:
            if not named.strip():  # It would match every study that has no accession number.
                raise NoMatchError("there is no record of a study with an empty name")
            by_uid = select(Study.id).where(Study.study_uid == named.strip())
            by_accession = select(Study.id).where(Study.has_accession(named.strip()))
            query = query.where(Study.id.in_(union(by_uid.correlate(None), by_accession.correlate(None))))
        with self.database.read() as session:
            histories = [(study.id, history_of(session, study)) for study in session.scalars(query).all()]
        if not histories and not after:
            raise NoMatchError(f"there is no record of the study {named}" if named else "no study fits that selection")
        return page_of(histories, limit)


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
    digests = [digest for digest, manifest in kept.items() if manifest.name == given]
    if not digests and len(given) >= _SHORTEST_DIGEST:
        digests = [digest for digest in kept if digest.startswith(given.lower())]
    if not digests:
        names = sorted({manifest.name for manifest in kept.values()})
        raise NotFoundError(f"no bundle {given!r} has been used here. These have: {', '.join(names)}")
    return digests


def _label(service: Service, given: str) -> str:
    """The label of a finding that is given by its label or by its meaning, in any case."""
    with service.database.read() as session:
        if session.scalar(select(Flag.id).where(Flag.label == given).limit(1)):
            return given
    manifests = _kept_manifests(service.settings).values()
    labels = [label for manifest in manifests if isinstance(manifest, Manifest) for label in manifest.labels]
    for label in labels:
        if given.strip().casefold() in (label.name.casefold(), label.meaning.casefold()):
            return label.name
    names = sorted({label.name for label in labels})
    raise NotFoundError(f"no bundle here has the finding {given!r}. They have: {', '.join(names)}")


def _kept_manifests(settings: Settings) -> dict[str, Manifest | DraftManifest]:
    """The manifest of every bundle that has been used here, by its digest.

    The weights are not checked, so that the results of a damaged bundle can still be found and withdrawn.
    """
    either: TypeAdapter[Manifest | DraftManifest] = TypeAdapter(Manifest | DraftManifest)
    manifests = {}
    for path in DataFolder.of(settings).existing().root.glob(f"bundles/*/{MANIFEST}"):
        try:
            manifests[path.parent.name] = either.validate_json(path.read_bytes())
        except ValidationError as error:
            raise ModelError(f"{path} cannot be read: restore it from a backup") from error
    return manifests
