"""A simulated year under retention: what the disk and the memory do, and how the operator's commands slow down.

python -m benchmarks.year run FOLDER [STUDIES]   lives through the year, and keeps a copy of the site at a tenth of it
python -m benchmarks.year measure FOLDER         times the commands on both, and verifies the chain

tests/support/year.py says what is real and what is a stand-in.
"""

import gc
import os
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from tests.support.year import SimulatedSite, bytes_stored, stand_ins, year_settings

DAYS, INPUTS_DAYS, IMAGES_DAYS = 365, 30, 14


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


if __name__ == "__main__":
    with stand_ins():
        {"run": run}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
