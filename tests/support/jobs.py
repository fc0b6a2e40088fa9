"""The jobs of a database, as `wetread jobs --json` lists them."""

from dataclasses import asdict
from functools import partial

from worker.db.job_filter import JobFilter
from worker.db.paging import every_item
from worker.jobs.queue.listing import list_jobs


def all_jobs(database):
    with database.read() as session:
        return [asdict(job) for job in every_item(partial(list_jobs, session, JobFilter()))]
