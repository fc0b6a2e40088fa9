"""Opening the database of a data folder. Only the daemon and `wetread migrate` may create or upgrade it."""

from contextlib import closing

from worker.db.database import Database, newest_revision
from worker.errors import SettingsError, UnavailableError
from worker.settings import Settings
from worker.storage import pairing
from worker.storage.local import DataFolder

_COMMAND_WAIT_SECONDS = 60.0
_MIGRATION_WAIT_SECONDS = 3600.0


def prepare_database(settings: Settings) -> Database:
    """Open the database for the daemon or a worker, and create or upgrade its tables as needed."""
    database, folder = Database(settings), DataFolder.of(settings)
    used = pairing.is_used(folder)  # Asked first, since another process may be creating the database just now.
    revision = database.revision()
    if revision is None:
        if used:
            raise pairing.mismatch(folder, str(database))
        if database.file:
            database.file.touch(0o600)
    if revision != newest_revision():
        with closing(Database(settings, _MIGRATION_WAIT_SECONDS)) as migrating, migrating.migrate() as session:
            pairing.require_match(session, folder, str(database))  # Another site's database is left as it was.
    with database.read() as session:
        pairing.pair(session, folder, str(database))
    return database


def open_database(settings: Settings) -> Database:
    """Open the database for a command. That never migrates, since an older daemon may be using the tables."""
    database = Database(settings, _COMMAND_WAIT_SECONDS)
    revision = database.revision()
    if revision is None:
        raise SettingsError(f"there is no database at {database}: give the --config that the daemon uses")
    if revision != newest_revision():
        raise UnavailableError(
            f"the database at {database} is from an older wetread: "
            "stop that one, then start this one's daemon or run `wetread migrate`"
        )
    with database.read() as session:
        pairing.require_no_other(session, DataFolder.of(settings), str(database))
    return database
