"""A data folder belongs to one ledger. Beside another, its files would pass for strays and be swept away."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.db.tables import DatabaseState, Instance
from worker.errors import SettingsError
from worker.storage import atomic
from worker.storage.local import DataFolder

_SAMPLE = 100


def pair(session: Session, folder: DataFolder, database: str) -> None:
    """Write the ledger's ID into the folder, if the two belong together. `ledger` names it in an error."""
    require_match(session, folder, database)
    if not folder.ledger_id.exists():
        atomic.write(folder.ledger_id, _id_of(session).encode())


def is_used(folder: DataFolder) -> bool:
    """Whether some ledger has had the folder. Then no new one may be made for it."""
    return folder.ledger_id.exists() or any(folder.inputs())


def require_no_other(session: Session, folder: DataFolder, database: str) -> None:
    """For commands, some of which run where the data folder is not mounted."""
    if folder.ledger_id.exists() and folder.ledger_id.read_text().strip() != _id_of(session):
        raise mismatch(folder, database)


def require_match(session: Session, folder: DataFolder, database: str) -> None:
    """A folder that names no ledger yet must hold some of this one's newest inputs, or be as empty as it is."""
    require_no_other(session, folder, database)
    if not folder.ledger_id.exists():
        newest = select(Instance.sha256).where(~Instance.pruned).order_by(Instance.id.desc()).limit(_SAMPLE)
        expected = [folder.instance(sha256) for sha256 in session.scalars(newest)]
        matches = any(path.exists() for path in expected) if expected else not any(folder.inputs())
        if not matches:
            raise mismatch(folder, database)


def _id_of(session: Session) -> str:
    return session.scalars(select(DatabaseState.ledger_id)).one()


def mismatch(folder: DataFolder, database: str) -> SettingsError:
    return SettingsError(
        f"the data folder {folder.root} does not belong to the ledger at {database}: "
        "check data_dir and database_url, and that the folder is mounted"
    )
