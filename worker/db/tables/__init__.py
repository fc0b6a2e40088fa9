"""The tables of the database. A change here needs a revision in migrations/."""

from worker.db.tables.base import *  # noqa: F403
from worker.db.tables.console import *  # noqa: F403
from worker.db.tables.jobs import *  # noqa: F403
from worker.db.tables.outbox import *  # noqa: F403
from worker.db.tables.studies import *  # noqa: F403
from worker.db.tables.upkeep import *  # noqa: F403
