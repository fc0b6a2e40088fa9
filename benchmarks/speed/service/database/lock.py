"""For how long a study holds the locks that stop a whole site on PostgreSQL, today and in release 0.1.0.

Each release runs its own listener and its own built-in workers, with a stand-in network. Small films arrive by C-STORE
on four associations, and their SRs go to a folder. The server itself looks at its locks about a thousand times a
second. The share of those looks that find the site's lock held alone, or the chain's lock held, gives the time.
"""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psycopg

from benchmarks.speed.sites import send
from benchmarks.speed.turns import ratio, take_turns
from tests.support.commands import CHEST_ONLY
from tests.support.films import chest, film, saved
from tests.support.needs import ROOT
from tests.support.release import unpacked_release
from tests.support.servers import HOST, Postgres, Server, free_port
from worker.cli.common import print_table
from worker.db.coordination.locks import CHAIN_KEY, SITE_KEY

STUDIES, ASSOCIATIONS, WORKERS = 80, 4, (1, 4, 16)
_WATCH = f"""
CREATE FUNCTION pg_temp.watch(results int, OUT share float) AS $$
DECLARE looks int := 0; held int := 0; deadline timestamptz := clock_timestamp() + interval '2 minutes';
BEGIN
    WHILE looks % 20 > 0 OR (SELECT count(DISTINCT result_id) FROM outbox WHERE status = 'delivered') < results
        OR EXISTS (SELECT FROM outbox WHERE status = 'pending')
    LOOP
        ASSERT clock_timestamp() < deadline, 'the studies were not delivered';
        looks := looks + 1;
        held := held + (EXISTS (
            SELECT FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted AND objsubid = 1
            AND objid IN (CAST({SITE_KEY} AS oid), CAST({CHAIN_KEY} AS oid))
        ))::int;
        PERFORM pg_sleep(0.001);
    END LOOP;
    share := held::float / looks;
END $$ LANGUAGE plpgsql
"""


@contextmanager
def running(code, folder, database_url, workers):
    """A site on the code in one folder. Gives a function that sends it studies, and returns what `measure` does."""
    port, options = free_port(), {"cwd": code, "env": os.environ | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"}}
    (config := folder / f"{port}.toml").write_text(
        f'data_dir = "data{port}"\ndatabase_url = "{database_url}"\nlog_level = "warning"\n{CHEST_ONLY}'
        f"listener = {{ port = {port}, quiet_seconds = 0 }}\nmonitor.port = {free_port()}\nworker.heat_maps = false\n"
        + ("console.enabled = false\n" if code == ROOT else "")
    )
    listen = [sys.executable, "-m", "worker", "listen", "--config", config]
    work = [sys.executable, "-P", Path(__file__).with_name("stand_in_workers.py"), config, str(workers)]
    with ExitStack() as stack:
        stack.enter_context(Server(listen, lambda: socket.create_connection((HOST, port)).close() is None, **options))
        stand_ins = stack.enter_context(subprocess.Popen(work, stdout=subprocess.PIPE, **options))
        stack.callback(stand_ins.terminate)
        assert stand_ins.stdout.readline()
        watcher = stack.enter_context(psycopg.connect(database_url.replace("+psycopg", ""), autocommit=True))
        watcher.execute(_WATCH)
        measure(folder, port, watcher, 2 * workers + 4)
        yield lambda: measure(folder, port, watcher, STUDIES)


def measure(folder, port, watcher, count):
    """Send studies, and wait for their SRs. Returns the studies a second, and the milliseconds of lock for each."""
    paths = [saved(film(chest()[::4, ::4]), folder) for _ in range(count)]
    (before,) = watcher.execute("SELECT count(*) FROM results").fetchone()
    with ThreadPoolExecutor(ASSOCIATIONS) as pool:
        start = time.monotonic()
        sending = pool.map(lambda first: send(port, paths[first::ASSOCIATIONS]), range(ASSOCIATIONS))
        (share,) = watcher.execute("SELECT pg_temp.watch(%s)", [before + count]).fetchone()
        seconds = time.monotonic() - start
        list(sending)
    return count / seconds, 1000 * share * seconds / count


def main(folder):
    """Print a row for each number of workers. One release runs at a time, since the old one polls while it is idle."""
    releases, rows = {"old": unpacked_release(folder / "release"), "new": ROOT}, []
    for workers in WORKERS:
        results = {}
        for name, code in releases.items():
            with Postgres() as server, running(code, folder, server.new_database(), workers) as send_studies:
                results |= take_turns({name: send_studies})
        (old_rates, old_held), (rates, held) = (zip(*results[name], strict=True) for name in releases)
        figures = (f"{median(one):.1f}" for one in (old_rates, rates, old_held, held))
        rows.append((workers, *figures, ratio(held, old_held)))
    print_table(("workers", "studies a second, 0.1.0", "today", "ms of lock a study, 0.1.0", "today", "ratio"), rows)
