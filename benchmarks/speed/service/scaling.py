"""How time and memory grow with ten times the backlog, frames or tiles."""

import time
from functools import partial

from benchmarks.peak_memory import run_measured
from benchmarks.speed import large
from benchmarks.speed.films import new_films
from benchmarks.speed.sites import Pacs, child_of, daemon, send
from tests.support.commands import CHEST_ONLY, peak_megabytes
from worker.cli.common import print_table


def one_object(make, folder, count):
    """The seconds and the peak memory that `wetread read` takes for one slide or recording."""
    read = run_measured("read", make(folder, count), "--out", folder)
    assert read.lines[0]["status"] == "done"
    return sum(read.lines[0]["seconds"].values()), read.megabytes


def backlog(folder, count):
    """The seconds and the peak memory for a backlog of films, which builds up while the worker is paused."""
    with daemon(folder, pacs := Pacs(folder), f"{CHEST_ONLY}worker.heat_maps = false") as site:
        send(site.port, new_films(folder / "films", 4, 384))
        pacs.await_reports(4)
        time.sleep(1)
        worker = child_of(site, "work")
        worker.suspend()
        send(site.port, new_films(folder / "films", count, 384))
        time.sleep(1)
        worker.resume()
        start = time.monotonic()
        return pacs.await_reports(count)[0] - start, peak_megabytes(worker.pid)


def main(folder):
    """Print the time and the memory for each kind of work, and for ten times as much."""
    rows = []
    for name, count, measure in (
        ("studies", 60, backlog),
        ("frames", 600, partial(one_object, large.recording)),
        ("tiles", 200, partial(one_object, large.slide)),
    ):
        (short, small), (long, big) = measure(folder, count), measure(folder, 10 * count)
        rows.append(
            (
                f"{count} and {10 * count} {name}",
                f"{short:.1f} and {long:.1f}",
                f"{long / short:.1f}",
                f"{small} and {big}",
            )
        )
    print_table(("", "seconds", "ratio", "peak, MB"), rows)
