"""The tables of the database. A change here needs a revision in migrations/."""

from sqlalchemy import Connection, Index, event, insert

from worker.db.tables.base import *  # noqa: F403
from worker.db.tables.base import Flag
from worker.db.tables.console import *  # noqa: F403
from worker.db.tables.jobs import *  # noqa: F403
from worker.db.tables.jobs import Job, Result
from worker.db.tables.outbox import *  # noqa: F403
from worker.db.tables.studies import *  # noqa: F403
from worker.db.tables.upkeep import *  # noqa: F403

Index("ix_jobs_created_at", Job.created_at)


@event.listens_for(Result, "after_insert")
def _add_flags(_mapper: object, connection: Connection, result: Result) -> None:
    if rows := [{"result_id": result.id, "label": one["label"]} for one in result.findings if one["flagged"]]:
        connection.execute(insert(Flag), rows)
