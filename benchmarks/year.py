"""A simulated year under retention: what the disk and the memory do, and how the operator's commands slow down.

python -m benchmarks.year run FOLDER [STUDIES]   lives through the year, and keeps a copy of the site at a tenth of it
python -m benchmarks.year measure FOLDER         times the commands on both, and verifies the chain
python -m benchmarks.year bytes FOLDER [STUDIES] gives the bytes that stay of a study with all the chest findings

tests/support/year.py says what is real and what is a stand-in.
"""

import gc
import os
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.year import SimulatedSite, bytes_stored, commands, stand_ins, year_settings
from worker.actors import Actor
from worker.admin.audit_log import AuditService
from worker.cli.common import print_table

DAYS, INPUTS_DAYS, IMAGES_DAYS = 365, 30, 14
TURNS = 3


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def copy_site(site, target):
    """The files never change, so links will do. The database is copied."""
    shutil.copytree(site.folder.root, target, True, shutil.ignore_patterns("ledger.*"), os.link)
    with closing(sqlite3.connect(site.database.file)) as source:
        source.execute("VACUUM INTO ?", [str(target / "ledger.sqlite")])


def run(folder, studies=100_000):
    site, studies = SimulatedSite(year_settings(folder / "full", INPUTS_DAYS, IMAGES_DAYS)), int(studies)
    tenths = [round(DAYS * tenth / 10 + 0.1) for tenth in range(1, 11)]
    counted, started = 0, time.process_time()
    print("day", "studies", "ms each", "memory", *bytes_stored(site), sep="\t")
    gc.freeze()
    for day in range(1, DAYS + 1):
        site.live_through(day - 1, studies * day // DAYS - site.studies)
        if day in tenths:
            each = 1000 * (time.process_time() - started) / (site.studies - counted)
            megabytes = [resident_megabytes(), *(size / 1e6 for size in bytes_stored(site).values())]
            print(day, site.studies, *(f"{value:.1f}" for value in (each, *megabytes)), sep="\t", flush=True)
            if day == tenths[0]:
                copy_site(site, folder / "tenth")
            counted, started = site.studies, time.process_time()
    site.close()


def measure(folder):
    """Processor time, with the two sites taking turns, so that a busy machine slows both alike."""
    sites = [year_settings(folder / name, INPUTS_DAYS, IMAGES_DAYS) for name in ("tenth", "full")]
    with tempfile.TemporaryDirectory() as out:
        tenth, full = (commands(settings, Path(out)) for settings in sites)
        rows = []
        for name in tenth:
            found = [site[name]() for site in (tenth, full)]  # That also warms the caches.
            turns = [[milliseconds(site[name]) for site in (tenth, full)] for _ in range(TURNS)]
            small, large = map(statistics.median, zip(*turns, strict=True))
            rows.append((name, *found, f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}"))
    print_table(("", "found in a tenth", "in all", "ms in a tenth", "in all", "ratio"), rows)
    verification = AuditService.open(sites[1], Actor("benchmark")).verification()
    seconds = milliseconds(lambda: print("Problems:", list(verification.problems())[:10])) / 1000
    print(f"Verified {verification.records:,} records and {verification.files:,} files in {seconds:.0f} s")


def milliseconds(call):
    started = time.process_time()
    call()
    return 1000 * (time.process_time() - started)


def lasting_bytes(folder, studies=1000):
    """What each study adds for good: the growth between two days after which retention has removed all it can."""
    site, sizes = SimulatedSite(year_settings(folder / "bytes", INPUTS_DAYS, IMAGES_DAYS), findings=None), []
    for day, count in ((0, 100), (100, int(studies))):
        site.live_through(day, count)
        site.live_through(day + 50, 0)
        site.close()  # That empties SQLite's write-ahead log into the database.
        sizes.append(bytes_stored(site))
    print_table(sizes[0], [[round((sizes[1][kind] - sizes[0][kind]) / int(studies)) for kind in sizes[0]]])


if __name__ == "__main__":
    with stand_ins():
        {"run": run, "measure": measure, "bytes": lasting_bytes}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
