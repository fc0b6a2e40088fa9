"""The service that records a table of labels as readers' verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import select

from models import progress
from models.bundle.manifest import Manifest
from worker.admin.feedback.label_table import LabelRow, read_label_table
from worker.admin.review.verdicts import MAX_NOTE, Feedback, JudgedTarget, VerdictService
from worker.admin.review.weights import judged_results
from worker.db.tables import Assessment
from worker.errors import ConflictError, InvalidRequestError, NotFoundError
from worker.storage.local import DataFolder

_BATCH = 100
_MAX_READER = 64


@dataclass
class Imported:
    """What became of a table's studies."""

    recorded: int = 0
    known: int = 0
    """These had the same verdict already, so importing a table twice adds nothing."""
    unmatched: list[str] = field(default_factory=list)
    """For each row that names no one current result, its line and the cause."""


class VerdictImportService(VerdictService):
    """Verdicts from a table."""

    def import_table(self, path: Path, model: str, skip_unmatched: bool = False) -> Imported:
        """Record a verdict for each study in the table. If any row is wrong, nothing is recorded.

        With `skip_unmatched`, a row for a study that the model has not read is left out.
        """
        bundles = self._bundles(model)
        manifests = [DataFolder.of(self.settings).existing().bundle(digest).manifest for digest in bundles]
        labels = {label.name: label for one in manifests if isinstance(one, Manifest) for label in one.labels}
        imported, verdicts = Imported(), dict[int, Feedback]()
        for row in progress.tracked(read_label_table(path, list(labels.values())), "Matching rows"):
            try:
                target = self.target(model, accession=row.accession)
            except (NotFoundError, ConflictError) as error:
                imported.unmatched.append(f"{row.where}: {error}")
            else:
                verdicts[target.result] = _merged(verdicts.get(target.result), row, target)
        if imported.unmatched and not skip_unmatched:
            raise InvalidRequestError(
                f"{imported.unmatched[0]}. Nothing was recorded. "
                f"To leave out the {len(imported.unmatched)} row(s) that match no result, add --skip-unmatched"
            )
        with self.database.read() as session:
            said = {one.result: one.present for digest in bundles for one in judged_results(session, digest)}
        new = [one for one in verdicts.values() if not one.present.items() <= said.get(one.result, {}).items()]
        # In small steps, so that arriving studies do not wait.
        for start in progress.batch_starts(len(new), _BATCH, "Recording verdicts"):
            self.give(new[start : start + _BATCH])
        imported.recorded, imported.known = len(new), len(verdicts) - len(new)
        return imported

    def _bundles(self, model: str) -> Sequence[str]:
        with self.database.read() as session:
            bundles = session.scalars(select(Assessment.bundle).where(Assessment.model == model).distinct()).all()
        if not bundles:
            raise NotFoundError(f"the model {model!r} has made no result with findings here")
        return bundles


def _merged(earlier: Feedback | None, row: LabelRow, target: JudgedTarget) -> Feedback:
    """One study's verdict, with one more of its rows."""
    if unknown := [label for label, there in row.present.items() if there and label not in target.flags]:
        raise InvalidRequestError(f"{row.where}: the bundle that read this study has no finding {unknown[0]}")
    present = {label: there for label, there in row.present.items() if label in target.flags}
    reader, note = row.cells.get("reader") or None, row.cells.get("note", "")
    if len(reader or "") > _MAX_READER or len(note) > MAX_NOTE:
        raise InvalidRequestError(f"{row.where}: a reader has at most {_MAX_READER} characters, and a note {MAX_NOTE}")
    if earlier is None:
        return Feedback(target.result, present, note, reader)
    if reader != earlier.reader or any(earlier.present.get(label, there) != there for label, there in present.items()):
        raise InvalidRequestError(
            f"{row.where}: an earlier row says otherwise of this study. Put all its findings in one row, as mass|nodule"
        )
    return Feedback(target.result, {**earlier.present, **present}, earlier.note or note, reader)
