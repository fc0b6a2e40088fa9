"""How many transactions an idle `serve` makes on PostgreSQL, with its worker and its console, as the server counts."""

import time
from contextlib import nullcontext

import psycopg
from sqlalchemy import make_url

from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs, daemon, send
from tests.support.servers import PgBouncer, Postgres

SECONDS = 30
_REPORTED_SECONDS = 11
"""Within this time, a server process has reported all its transactions."""
_COUNT = "SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = %s"


def idle_rate(folder, database_url, pooled):
    """The transactions a second, after one study. They are asked for from another database, so asking adds none."""
    url = make_url(database_url)
    elsewhere = url.set(drivername="postgresql", database="postgres").render_as_string(hide_password=False)
    with (
        PgBouncer(folder, database_url) if pooled else nullcontext() as bouncer,
        daemon(folder, pacs := Pacs(folder), f'database_url = "{bouncer.url if pooled else database_url}"') as site,
        psycopg.connect(elsewhere, autocommit=True) as connection,
    ):
        send(site.port, new_films(folder / "films", 1))
        pacs.await_reports(1)
        counts = []
        for seconds in (2 * _REPORTED_SECONDS, SECONDS):
            time.sleep(seconds)
            counts += connection.execute(_COUNT, [url.database]).fetchone()
    return (counts[1] - counts[0]) / SECONDS


def main(folder):
    """Print the rate, with and without PgBouncer."""
    with Postgres() as server:
        for name, pooled in (("Connected directly", False), ("Behind PgBouncer", True)):
            print(f"{name}: {idle_rate(folder, server.new_database(), pooled):.1f} transactions a second", flush=True)
