"""Pairing a data folder with its database. Beside another database, its files would look like strays and be deleted."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from worker.db.tables import DatabaseState, Instance
from worker.errors import SettingsError
from worker.storage import atomic
from worker.storage.local import DataFolder

_SAMPLE = 100


def pair(session: Session, folder: DataFolder, database_name: str) -> None:
    """Write the database's ID into the folder, if the two belong together. `database_name` is for the error."""
    require_match(session, folder, database_name)
    if not folder.database_id.exists():
        atomic.write(folder.database_id, _id_of(session).encode())


def is_used(folder: DataFolder) -> bool:
    """Whether the folder has ever had a database. If so, no new one may be created for it."""
    return folder.database_id.exists() or any(folder.inputs())


def require_no_other(session: Session, folder: DataFolder, database_name: str) -> None:
    """Raise if the folder names another database. Commands use this, since some run where it is not mounted."""
    if folder.database_id.exists() and folder.database_id.read_text().strip() != _id_of(session):
        raise mismatch(folder, database_name)


def require_match(session: Session, folder: DataFolder, database_name: str) -> None:
    """Raise unless the folder belongs to this database.

    A folder that names no database yet must hold some of this one's newest inputs, or be as empty as the database is.
    """
    require_no_other(session, folder, database_name)
    if not folder.database_id.exists():
        newest = select(Instance.sha256).where(~Instance.pruned).order_by(Instance.id.desc()).limit(_SAMPLE)
        expected = [folder.instance(sha256) for sha256 in session.scalars(newest)]
        matches = any(path.exists() for path in expected) if expected else not any(folder.inputs())
        if not matches:
            raise mismatch(folder, database_name)


def _id_of(session: Session) -> str:
    return session.scalars(select(DatabaseState.database_id)).one()


def mismatch(folder: DataFolder, database_name: str) -> SettingsError:
    """The error for a folder and a database that do not belong together."""
    return SettingsError(
        f"the data folder {folder.root} does not belong to the database at {database_name}: "
        "check data_dir and database_url, and that the folder is mounted"
    )
